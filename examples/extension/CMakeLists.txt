# An architecture, an attention op and its CPU kernel from outside Treadle's tree. See docs/extending.md.
cmake_minimum_required(VERSION 3.16)
project(sigmoid_llama LANGUAGES CXX)
if(NOT TARGET treadle::treadle)
  find_package(treadle 0.1 REQUIRED)
endif()

add_executable(sigmoid_llama architecture.cpp cpu_kernel.cpp main.cpp sigmoid_attention.cpp)
target_link_libraries(sigmoid_llama PRIVATE treadle::treadle)

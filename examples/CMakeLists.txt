# A project of its own, which needs only the installed package: cmake -S examples -B build-examples
cmake_minimum_required(VERSION 3.16)
project(treadle_examples LANGUAGES CXX)
if(NOT TARGET treadle::treadle)
  find_package(treadle 0.1 REQUIRED)
endif()

foreach(name classic_model fine_tune generate shape_classifier structured_output)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE treadle::treadle)
endforeach()

add_subdirectory(extension)

cmake_minimum_required(VERSION 3.25)
project(treadle VERSION 0.1.0 LANGUAGES CXX)

option(TREADLE_TESTS "Build the tests and the benchmark tools" ON)

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/cuda.cmake)
include(cmake/layers.cmake)

# One library for each folder of src/treadle. A folder includes only the folders after USES, and what those may include.
treadle_layer(base LINKS Threads::Threads)
treadle_layer(quant USES base)
treadle_layer(text USES base LINKS treadle::unicode)
treadle_layer(core USES quant)
treadle_layer(ops USES core)
treadle_layer(backends/cpu USES ops)
treadle_layer(backends/cuda USES ops)
treadle_layer(devices USES backends/cpu backends/cuda)
treadle_layer(io USES core LINKS treadle::download)
treadle_layer(nn USES ops)
treadle_layer(models USES nn io text devices)
treadle_layer(engine USES nn text)
treadle_layer(measure USES engine models)

include(cmake/instruction_sets.cmake)
treadle_finish_cuda()

add_library(treadle INTERFACE)
add_library(treadle::treadle ALIAS treadle)
target_link_libraries(treadle INTERFACE treadle_measure)

add_subdirectory(cli)
if(TREADLE_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

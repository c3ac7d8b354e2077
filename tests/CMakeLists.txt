find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Test code is compiled far more often than it is waited for.
add_compile_options(-O0)

add_subdirectory(emulator)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)
  list(FILTER support EXCLUDE REGEX guarded_heap)
endif()
set_source_files_properties(support/guarded_heap.cpp PROPERTIES COMPILE_OPTIONS -O2)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC treadle_base GTest::gtest rapidcheck)
set_source_files_properties(support/files.cpp PROPERTIES COMPILE_DEFINITIONS TREADLE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Builds tests/FOLDER as the program FOLDER_test. The label is `unit` or `integration`.
function(treadle_test folder label)
  string(REPLACE "/" "_" name ${folder})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${ARGN} test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS ${label})
endfunction()

treadle_test(base unit)
treadle_test(quant unit treadle_quant)
add_test(NAME quant_portable COMMAND quant_test --gtest_brief=1 --gtest_filter=Search.*)
set_tests_properties(quant_portable PROPERTIES LABELS unit ENVIRONMENT TREADLE_CPU=portable)
treadle_test(text unit treadle_text treadle_io)
treadle_test(core unit treadle_devices)
treadle_test(ops unit treadle_devices)
# Whole, so that the harness knows of every op, even one that no test calls.
set_property(TARGET ops_test PROPERTY LINK_LIBRARY_OVERRIDE_treadle_ops WHOLE_ARCHIVE)
set_source_files_properties(ops/array.cpp ops/gradient_check.cpp ops/harness.cpp ops/reference.cpp PROPERTIES COMPILE_OPTIONS -O2)
# The checks of gradients run beside the others.
set_tests_properties(ops PROPERTIES ENVIRONMENT GTEST_FILTER=-Gradients.*)
add_test(NAME ops_gradients COMMAND ops_test --gtest_brief=1 --gtest_filter=Gradients.*)
set_tests_properties(ops_gradients PROPERTIES LABELS integration)
treadle_test(numerics unit treadle_io treadle_devices)
treadle_test(backends/cpu unit treadle_devices)
treadle_test(backends/cuda unit treadle::treadle)
if(NOT TREADLE_CUDA)  # it calls the backend's own functions, so it is only linted
  set_target_properties(backends_cuda_test PROPERTIES EXCLUDE_FROM_ALL ON)
  set_tests_properties(backends_cuda PROPERTIES DISABLED ON)
endif()
treadle_test(backends/webgpu integration treadle::treadle)
set_tests_properties(backends_webgpu PROPERTIES ENVIRONMENT TREADLE_TEST_WEBGPU=1)
treadle_test(io unit treadle_io treadle_devices treadle::download)
treadle_test(nn unit treadle_nn treadle_io treadle_devices)
treadle_test(optim unit treadle_optim treadle_io treadle_devices)
treadle_test(sci unit treadle_sci treadle_devices)
treadle_test(models unit treadle::treadle)
treadle_test(families unit treadle::treadle)
treadle_test(encoders unit treadle_models treadle_engine)
treadle_test(engine unit treadle::treadle)
treadle_test(chat unit treadle::treadle)
target_sources(chat_test PRIVATE engine/models.cpp)
treadle_test(measure unit treadle::treadle)
treadle_test(ml unit treadle_ml)
treadle_test(train unit treadle_train)
treadle_test(compress unit treadle::treadle)
target_sources(compress_test PRIVATE families/family_case.cpp)
add_test(NAME ml_portable COMMAND ml_test --gtest_brief=1 --gtest_filter=Nonlinear*:Neighbors*:Estimators/ScikitLearn.*:LinearModels.*:KMeans.*)
set_tests_properties(ml_portable PROPERTIES LABELS unit ENVIRONMENT TREADLE_CPU=portable)
treadle_test(real integration treadle::treadle)

# On the first adapter, which is lavapipe where there is no GPU. Without any, these fail: see support/webgpu.h.
foreach(suite ops families real)
  add_test(NAME ${suite}_webgpu COMMAND ${suite}_test --gtest_brief=1 --gtest_filter=*WebGpu*)
  set_tests_properties(${suite}_webgpu PROPERTIES LABELS integration ENVIRONMENT TREADLE_TEST_WEBGPU=1
                       FAIL_REGULAR_EXPRESSION "SKIPPED;\\] 0 tests")
endforeach()

# These check the CPU's promises, so `auto` must find no GPU.
set_tests_properties(core nn models engine chat measure real PROPERTIES ENVIRONMENT "CUDA_VISIBLE_DEVICES=;TREADLE_WEBGPU=off")

# Each of these drives the real binary, with Python's standard library alone.
find_program(PYTHON3 python3 REQUIRED)
file(GLOB scripts CONFIGURE_DEPENDS cli/test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM stem)
  string(REPLACE "test_" "cli_" name ${stem})
  add_test(NAME ${name} COMMAND ${PYTHON3} -B -m unittest ${stem} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/cli)
  set_tests_properties(${name} PROPERTIES LABELS integration ENVIRONMENT "TREADLE_BINARY=$<TARGET_FILE:treadle_cli>;CUDA_VISIBLE_DEVICES=;TREADLE_WEBGPU=off")
endforeach()

# A build without wgpu-native leaves these out, which .ci/run does not accept.
if(NOT TREADLE_WEBGPU)
  get_directory_property(tests TESTS)
  list(FILTER tests INCLUDE REGEX webgpu)
  set_tests_properties(${tests} PROPERTIES DISABLED ON)
  set_target_properties(backends_webgpu_test PROPERTIES EXCLUDE_FROM_ALL ON)  # it calls the backend's own functions
endif()

# ./dev puts jsonschema, the official clients and nginx here.
if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cache $ENV{HOME}/.cache/treadle)
else()
  set(cache $ENV{XDG_CACHE_HOME}/treadle)
endif()
add_test(NAME cli_generated_schemas COMMAND ${cache}/clients/bin/python -B -m unittest generated_schemas
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/cli)
set_tests_properties(cli_generated_schemas PROPERTIES LABELS integration ENVIRONMENT TREADLE_BINARY=$<TARGET_FILE:treadle_cli>)

add_subdirectory(fuzz)
add_subdirectory(python)
add_subdirectory(package)
add_subdirectory(server)

if(NOT TARGET treadle_python)
  add_test(NAME python COMMAND sh -c "echo The Python package was not built. Run ./dev test.; false")
  return()
endif()
get_target_property(python treadle_python INTERPRETER)
set(environment PYTHONPATH=${PROJECT_BINARY_DIR}/python TREADLE_BINARY=$<TARGET_FILE:treadle_cli> CUDA_VISIBLE_DEVICES=
    TREADLE_WEBGPU=off)
# Python has no sanitizer of its own, so one must be loaded first, and it leaves much unfreed. See scripts/sanitizers.sh.
if(CMAKE_EXE_LINKER_FLAGS MATCHES -shared-libsan AND CMAKE_CXX_FLAGS MATCHES "-fsanitize=(a|t)")
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${CMAKE_MATCH_1}san-${CMAKE_SYSTEM_PROCESSOR}.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(APPEND environment LD_PRELOAD=${runtime}:libstdc++.so.6 LSAN_OPTIONS=detect_leaks=0
       TREADLE_MPI_PLUGIN=${PROJECT_BINARY_DIR}/libtreadle_mpi.so)  # a sanitizer's dlopen ignores the caller's run path
  list(APPEND environment OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1)  # it cannot see how the references' threads wait
endif()

file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM stem)
  string(REPLACE "test_" "python_" name ${stem})
  add_test(NAME ${name} COMMAND ${python} -B -m pytest -q -p no:cacheprovider ${script})
  set_tests_properties(${name} PROPERTIES LABELS integration ENVIRONMENT "${environment}")
endforeach()

file(GLOB examples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/python/*.py)
foreach(example IN LISTS examples)
  cmake_path(GET example STEM stem)
  add_test(NAME example_python_${stem} COMMAND ${python} -B ${example})
  set_tests_properties(example_python_${stem} PROPERTIES LABELS integration ENVIRONMENT "${environment}")
endforeach()

# Each `cmake --install` writes its manifest into the build folder.
set_tests_properties(python_wheel PROPERTIES RESOURCE_LOCK install)
set_tests_properties(example_python_generate PROPERTIES PASS_REGULAR_EXPRESSION "Rayleigh scattering")
set_tests_properties(example_python_structured_output PROPERTIES PASS_REGULAR_EXPRESSION "{'capital': 'Paris', 'continent': '[A-Za-z]+'}")
set_tests_properties(example_python_fine_tune PROPERTIES PASS_REGULAR_EXPRESSION "after: TICKET: ")

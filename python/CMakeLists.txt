# The Python package. This folder of the build holds an importable one, whose Python files are links to the sources.
if(NOT SKBUILD)
  if(NOT Python_EXECUTABLE)  # ./dev makes an environment with nanobind and pytest here
    set(cache $ENV{XDG_CACHE_HOME})
    if(NOT cache)
      set(cache $ENV{HOME}/.cache)
    endif()
    set(Python_EXECUTABLE ${cache}/treadle/python/bin/python)
  endif()
  if(CMAKE_CROSSCOMPILING OR NOT EXISTS ${Python_EXECUTABLE})
    message(STATUS "The Python package is left out. Run ./dev test, or pass -DPython_EXECUTABLE with nanobind.")
    return()
  endif()
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The headers of Python 3.11 or newer are missing. Install them with: apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_folder OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "nanobind is missing. Install it with: ${Python_EXECUTABLE} -m pip install nanobind")
endif()
# pip unpacks it in a new place for every build, which ccache would take for other headers.
cmake_path(GET nanobind_folder PARENT_PATH nanobind_folder)
file(COPY ${nanobind_folder} DESTINATION ${PROJECT_BINARY_DIR})
find_package(nanobind CONFIG REQUIRED PATHS ${PROJECT_BINARY_DIR}/nanobind/cmake NO_DEFAULT_PATH)

set(package ${CMAKE_CURRENT_BINARY_DIR}/treadle)
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(treadle_python NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # not ours to lint
target_link_libraries(treadle_python PRIVATE treadle::treadle)
# Only the module's entry is exported, so that no other library in the process meets our zlib or PCRE2.
target_link_options(treadle_python PRIVATE -Wl,--exclude-libs,ALL)
set_target_properties(treadle_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                      INTERPRETER ${Python_EXECUTABLE})
set_source_files_properties(bindings/module.cpp PROPERTIES COMPILE_DEFINITIONS TREADLE_VERSION="${PROJECT_VERSION}")

file(MAKE_DIRECTORY ${package})
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/treadle treadle/[a-z]* treadle/_*.py* treadle/_[a-z]*)
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/treadle/${entry} ${package}/${entry} SYMBOLIC)
endforeach()

include(install.cmake)

add_custom_target(treadle_stubs
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR}
          ${Python_EXECUTABLE} -B ${PROJECT_SOURCE_DIR}/scripts/stubs.py ${CMAKE_CURRENT_SOURCE_DIR}/treadle/_core.pyi
  DEPENDS treadle_python)

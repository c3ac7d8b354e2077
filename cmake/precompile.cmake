# Halves the time of the instrumented builds of scripts/variant.sh, which adds this file to the project.
# The product's own build has no precompiled header, so a missing #include fails there.
set(precompiled <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional>
    <set> <span> <string> <unordered_map> <variant> <vector> <fmt/core.h>)

function(treadle_reuse_header owner)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM ${owner})
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "^/.*[.]cpp$")
    foreach(source IN LISTS sources)
      get_source_file_property(options ${source} TARGET_DIRECTORY ${target} COMPILE_OPTIONS)
      if(options)  # the header holds only for the options that it was compiled with
        set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
      endif()
    endforeach()
  endforeach()
endfunction()

function(treadle_precompile)
  get_property(layers GLOBAL PROPERTY TREADLE_LAYERS)
  list(REMOVE_ITEM layers treadle_base)
  target_precompile_headers(treadle_base PRIVATE ${precompiled})
  treadle_reuse_header(treadle_base ${layers})
  target_precompile_headers(treadle_cli PRIVATE ${precompiled})

  get_directory_property(tests DIRECTORY tests BUILDSYSTEM_TARGETS)
  list(FILTER tests INCLUDE REGEX "_test$")
  list(REMOVE_ITEM tests base_test)
  target_precompile_headers(base_test PRIVATE ${precompiled} <gtest/gtest.h>)
  treadle_reuse_header(base_test ${tests})
endfunction()
cmake_language(DEFER CALL treadle_precompile)

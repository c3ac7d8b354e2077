# The estimators' vector routines, for the instruction sets of instruction_sets.cmake. AMX adds nothing to them.
foreach(name avx2 avx512 neon)
  if(TARGET treadle_${name})
    add_library(treadle_estimators_${name} OBJECT ${PROJECT_SOURCE_DIR}/src/treadle/ml/simd/routines.cpp)
    foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
      get_target_property(value treadle_${name} ${property})
      set_property(TARGET treadle_estimators_${name} PROPERTY ${property} ${value})
    endforeach()
    target_sources(treadle_ml PRIVATE $<TARGET_OBJECTS:treadle_estimators_${name}>)
  endif()
endforeach()

# Loops along a row, of unknown length, which -O2 leaves scalar.
set_source_files_properties(src/treadle/ml/kmeans/lloyd.cpp src/treadle/ml/preprocessing/scalers.cpp
                            PROPERTIES COMPILE_OPTIONS -O3)

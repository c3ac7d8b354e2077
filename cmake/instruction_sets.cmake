# The CPU's vector routines are compiled once more for each instruction set, and the binary picks one at start-up.
function(treadle_instruction_set name)
  string(TOUPPER ${name} macro)
  set(simd ${PROJECT_SOURCE_DIR}/src/treadle/backends/cpu/simd)
  add_library(treadle_${name} OBJECT ${simd}/routines.cpp ${simd}/training_routines.cpp ${simd}/doubles.cpp
              ${simd}/word_routines.cpp ${simd}/checkpoint_routines.cpp)
  target_include_directories(treadle_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(treadle_${name} PRIVATE TREADLE_${macro})
  target_compile_options(treadle_${name} PRIVATE ${ARGN})
  target_sources(treadle_backends_cpu PRIVATE $<TARGET_OBJECTS:treadle_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  treadle_instruction_set(avx2 ${avx2})
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  treadle_instruction_set(avx512 ${avx512})
  treadle_instruction_set(amx ${avx512})  # its own instructions are written in assembly

  add_library(treadle_quant_avx2 OBJECT src/treadle/quant/search_kernels.cpp)
  target_include_directories(treadle_quant_avx2 PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(treadle_quant_avx2 PRIVATE TREADLE_AVX2)
  target_compile_options(treadle_quant_avx2 PRIVATE -mavx2)
  target_sources(treadle_quant PRIVATE $<TARGET_OBJECTS:treadle_quant_avx2>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  treadle_instruction_set(neon -march=armv8.2-a+dotprod)
endif()

# The plain C++ around them has short loops of unknown length, which -O2 leaves scalar.
set_source_files_properties(
  src/treadle/backends/cpu/attention/packed_attention.cpp
  src/treadle/backends/cpu/attention/paged_attention.cpp
  src/treadle/backends/cpu/linalg/panels.cpp
  src/treadle/backends/cpu/position/rotation.cpp
  src/treadle/backends/cpu/window/unfold.cpp
  src/treadle/quant/search_kernels.cpp
  PROPERTIES COMPILE_OPTIONS -O3)

# A square root that may set errno, or a choice that may trap, is not vectorized.
set_source_files_properties(src/treadle/backends/cpu/training/adamw_step.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-math-errno;-fno-trapping-math")

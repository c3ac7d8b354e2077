if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_executable(read_bandwidth read_bandwidth.cpp)
  target_compile_options(read_bandwidth PRIVATE -mavx2)
  target_link_libraries(read_bandwidth PRIVATE Threads::Threads)
endif()

add_executable(speculation speculation.cpp)
target_link_libraries(speculation PRIVATE treadle::treadle)

add_executable(compare_layers compare_layers.cpp)
target_link_libraries(compare_layers PRIVATE treadle_measure)

add_executable(constraints constraints.cpp)
target_link_libraries(constraints PRIVATE treadle::treadle)

add_executable(fit_estimator fit_estimator.cpp)
target_link_libraries(fit_estimator PRIVATE treadle_ml)

add_executable(read_table read_table.cpp)
target_link_libraries(read_table PRIVATE treadle_ml)

add_executable(encode_matrix encode_matrix.cpp)
target_link_libraries(encode_matrix PRIVATE treadle_quant)

if(TREADLE_CUDA)
  add_executable(kernels kernels.cpp)
  target_link_libraries(kernels PRIVATE treadle_backends_cuda)
endif()

#pragma once

namespace treadle::train {

/// What libtreadle_mpi.so exports as `treadle_mpi_1`. A change to it takes a new number.
struct MpiPlugin {
  void (*start)(int* rank, int* ranks);
  void (*sum_floats)(float* values, int count);
  void (*sum_doubles)(double* values, int count);
  void (*broadcast)(void* bytes, int count);  // from rank 0
  void (*finish)();
};

}  // namespace treadle::train

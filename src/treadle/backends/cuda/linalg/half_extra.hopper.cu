#include "treadle/backends/cuda/linalg/half_jobs.cuh"

namespace treadle::cuda {

BandKernel extra_band_kernel(int band_tokens) {
  return band_tokens == 32 ? multiply_bands<FormatSet::extra, 32> : multiply_bands<FormatSet::extra, 128>;
}

}  // namespace treadle::cuda

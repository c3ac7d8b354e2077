#include "treadle/backends/cuda/linalg/half_jobs.cuh"

namespace treadle::cuda {

void multiply_halves(HalfProduct work, const Stream& stream) {
  const int band_tokens = work.plan.band_tokens;
  int unit_bytes = 0;
  int bands = 0;
  for (ProductMatrix& matrix : work.product.matrices) {
    unit_bytes = std::max(unit_bytes, matrix.unit_bytes);
    matrix.first_block = bands;
    bands += bands_of(matrix.rows, matrix.up_units != nullptr);
  }
  const HalfRings rings = HalfRings::of(band_tokens, unit_bytes, stream.properties);
  const int jobs = divide_up(work.product.input.tokens, band_tokens) * work.plan.bands * work.plan.parts;
  const LaunchShape shape = pipeline_shape(jobs, rings.bytes(band_tokens), work.product.frozen, stream);
  write_halves(work.product.input, work.input, stream);
  if (unit_shape(work.product.matrices[0].dtype).set == FormatSet::extra) {
    launch(extra_band_kernel(band_tokens), shape, stream, work, rings);
  } else {
    with_band_tokens(band_tokens, [&](auto size) {
      launch(multiply_bands<FormatSet::common, decltype(size)::value>, shape, stream, work, rings);
    });
  }
  if (!work.plan.finishes) finish_parts(work, stream);
}

}  // namespace treadle::cuda

#include "treadle/backends/cuda/inference/filters.cuh"

namespace treadle::cuda {
namespace {

struct Distribution {
  Kept kept;
  Amount total;  // 0 for a row that is not finite
};

struct WeighRow {
  __device__ void operator()(int64_t index) const {
    const Kept kept = filters.apply(index);
    const Amount total = kept.best == non_finite_rank ? 0 : kept.total(filters.rows[index]);
    if (threadIdx.x == 0) distributions[index] = {kept, total};
  }

  Filters filters;
  Distribution* distributions;
};

struct WriteProbability {
  __device__ void operator()(int64_t i) const {
    const int64_t index = i / rows.first.size;
    const int64_t id = i - index * rows.first.size;
    const Distribution row = distributions[index];
    const Amount amount = row.total == 0 ? 0 : row.kept.amount(rank_of(rows[index].logits[id], id));
    y[i] = amount == 0 ? 0 : static_cast<float>(amount) / static_cast<float>(row.total);
  }

  RankedRows rows;
  const Distribution* distributions;
  float* y;
};

}  // namespace

bool token_probabilities_kernel(const Node& node, Kernel& kernel) {
  if (!Filters::accepts(node)) return false;
  const Tensor& y = node.outputs[0];
  const Tensor highs = kernel.add_workspace(RankedRows::workspace_bytes(node.inputs[0]));
  const Tensor distributions = kernel.add_workspace(y.size(0) * static_cast<int64_t>(sizeof(Distribution)));
  kernel.add_launch([=](const Stream& stream) {
    const Filters filters(node, highs, stream);
    filters.launch_rows(stream, WeighRow{filters, data<Distribution>(distributions)});
    launch_values(stream, y.count(), WriteProbability{filters.rows, data<Distribution>(distributions), data<float>(y)});
  });
  return true;
}

}  // namespace treadle::cuda

// Chooses tiles for the kernel in warpgroup_product.cuh, and launches it.
#include <algorithm>

#include "treadle/backends/cuda/training/warpgroup_product.cuh"

namespace treadle::cuda {
namespace {

using warpgroup_product::line_values;
using warpgroup_product::Problem;
using warpgroup_product::ResultMaps;
using warpgroup_product::Tiling;

TensorMap map_matrix(const Bf16* values, int64_t lines, int64_t length, int64_t stride, int box_lines) {
  return make_tensor_map(values, {{length, sizeof(Bf16), line_values}, {lines, stride * 2, box_lines}});
}

/// Two blocks share b, unless it is thin, or that would leave one of few tiles without a partner.
int cluster_for(const Bf16ProductAttributes& sizes, const Properties& properties) {
  const int64_t down = divide_up<int64_t>(sizes.rows, product_tile);
  return properties.multiprocessors > 1 && sizes.columns > line_values && (down % 2 == 0 || down > 16) ? 2 : 1;
}

void map_term(Problem& problem, int index, const ProductTerm& term, int width) {
  const Bf16ProductAttributes& sizes = problem.product.sizes;
  problem.a[index] = sizes.a_transposed ? map_matrix(term.a, term.inner, sizes.rows, term.a_stride, product_depth)
                                        : map_matrix(term.a, sizes.rows, term.inner, term.a_stride, product_tile);
  problem.b[index] = sizes.b_transposed
                         ? map_matrix(term.b, sizes.columns, term.inner, term.b_stride, width / problem.cluster)
                         : map_matrix(term.b, term.inner * problem.product.b_matrices, sizes.columns, term.b_stride,
                                      product_depth / problem.cluster);
}

ResultMaps map_results(const Bf16Product& product, int parts) {
  const Bf16ProductAttributes& sizes = product.sizes;
  const auto map_rounded = [&](const Bf16* values) {
    if (values == nullptr) return TensorMap{};
    return map_matrix(values, sizes.rows, padded_to_eight(sizes.columns), product.rounded_stride, 16);
  };
  ResultMaps maps = {.rounded = map_rounded(product.rounded), .before = map_rounded(product.before)};
  if (product.out == nullptr) return maps;
  const int64_t row_bytes = product.out_stride * 4;
  maps.out = make_tensor_map(
      product.out,
      {{sizes.columns, 4, line_values / 2}, {sizes.rows, row_bytes, 16}, {parts, sizes.rows * row_bytes, 1}});
  maps.adds_to_out = product.addend == product.out && product.rounded == nullptr && product.finish == Finish::none;
  return maps;
}

template <class T>
void launch_tiles(const Problem& problem, const Stream& stream) {
  const int clusters = std::min(problem.count, stream.properties.multiprocessors / problem.cluster);
  launch(warpgroup_product::multiply_tiles<T>,
         {.grid = static_cast<unsigned>(clusters * problem.cluster),
          .block = warpgroup_product::threads,
          .shared_bytes = sizeof(typename T::Shared),
          .overlap = true,
          .cluster = problem.cluster},
         stream, problem);
}

}  // namespace

bool suits_warpgroups(const Bf16Product& product) {
  const auto is_paired = [&](const float* values, int64_t stride) {
    return values == nullptr ||
           (product.sizes.columns % 2 == 0 && stride % 2 == 0 && reinterpret_cast<uintptr_t>(values) % 8 == 0);
  };
  const auto is_empty = [](const ProductTerm& term) { return term.inner == 0; };
  const bool takes_out = product.out_stride % 4 == 0 && reinterpret_cast<uintptr_t>(product.out) % 16 == 0 &&
                         product.finish != Finish::times_slope;
  return product.sizes.rows > 0 && product.sizes.inner > 0 && product.sizes.columns > 0 &&
         std::none_of(product.more, product.more + product.more_count, is_empty) &&
         is_paired(product.bias, product.sizes.columns) && is_paired(product.addend, product.out_stride) &&
         (product.out == nullptr || takes_out);
}

ProductPlan plan_for_warpgroups(const Bf16ProductAttributes& sizes, int most_parts, const Properties& properties) {
  const int cluster = cluster_for(sizes, properties);
  const int64_t down = divide_up<int64_t>(sizes.rows, int64_t{product_tile} * cluster);
  const int64_t steps = divide_up<int64_t>(sizes.inner, product_depth);
  // In cycles. The tensor cores take four for each column of a stage.
  const auto time = [&](const ProductPlan& plan) {
    const int64_t tiles = down * divide_up<int64_t>(sizes.columns, plan.width) * plan.parts;
    const int64_t waves = divide_up<int64_t>(tiles, properties.multiprocessors / cluster);
    const int64_t stage = plan.width == 256 ? 1024 : plan.width == 192 ? 768 : 540;
    const int64_t finishing = int64_t{plan.width} * (plan.parts > 1 ? 12 : 5);
    const int64_t adding = plan.parts > 1 ? 5000 + plan.parts * (400 + sizes.rows * sizes.columns / 400) : 0;
    return waves * divide_up<int64_t>(steps, plan.parts) * stage + (plan.alternate ? 1 : waves) * finishing + adding;
  };
  ProductPlan best = {.width = 256};
  for (int parts = 1; parts <= most_parts; ++parts) {
    for (const int width : {256, 192, 128}) {
      const ProductPlan plan = {.width = width, .parts = parts, .alternate = width < 256};
      if (time(plan) < time(best)) best = plan;
    }
  }
  return best;
}

void multiply_with_warpgroups(const Bf16Product& product, const ProductPlan& plan, const InnerParts& parts,
                              const Stream& stream) {
  const Bf16ProductAttributes& sizes = product.sizes;
  Problem problem = {.product = product, .parts = parts};
  problem.cluster = product.b_of_tile != nullptr ? 1 : cluster_for(sizes, stream.properties);
  problem.band = warpgroup_product::band_rows / product_tile / problem.cluster;
  problem.down = divide_up(static_cast<int>(sizes.rows), product_tile * problem.cluster);
  problem.across = divide_up(static_cast<int>(sizes.columns), plan.width);
  problem.count = problem.down * problem.across * parts.count;
  map_term(problem, 0, {product.a, product.b, sizes.inner, product.a_stride, product.b_stride}, plan.width);
  for (int i = 0; i < product.more_count; ++i) {
    map_term(problem, i + 1, product.more[i], plan.width);
    problem.more_steps += divide_up(static_cast<int>(product.more[i].inner), product_depth);
  }
  problem.results = map_results(product, parts.count);
  if (problem.results.adds_to_out) problem.product.addend = nullptr;
  if (plan.width == 256) return launch_tiles<Tiling<256, false, 4>>(problem, stream);
  if (plan.width == 128) return launch_tiles<Tiling<128, true, 6>>(problem, stream);
  // A `Finish` needs the memory of the fifth stage for its pieces.
  if (product.finish == Finish::none) return launch_tiles<Tiling<192, true, 5>>(problem, stream);
  launch_tiles<Tiling<192, true, 4>>(problem, stream);
}

}  // namespace treadle::cuda

#include "treadle/backends/webgpu/limits.h"

#include <algorithm>

namespace treadle::webgpu {
namespace {

constexpr int threads = 256;
constexpr double enough_seconds = 0.02;

/// The best of a few runs, after one that compiles and touches the memory.
double seconds_of(Backend& backend, const Properties& properties, const Dispatch& dispatch) {
  auto kernel = std::make_unique<Kernel>(backend, properties);
  kernel->add(dispatch);
  const Step step = {.kernel = std::move(kernel)};
  const std::unique_ptr<Executable> program = backend.compile({&step, 1});
  double best = program->run_timed()[0];
  for (int run = 0; run < 2; ++run) best = std::min(best, program->run_timed()[0]);
  return best / 1e3;
}

}  // namespace

DeviceLimits measure_limits(Backend& backend, const Properties& properties) {
  const Tensor sink = Tensor::zeros({{1}, DType::i32}, backend);
  const auto exercise = [&](bool reads, bool int8) {
    return Dispatch("limits", threads).constant("READS", reads).constant("INT8", int8).tensor("y", sink, "u32");
  };
  DeviceLimits limits;
  constexpr int64_t group_bytes = int64_t{threads} * 8 * 16;
  const auto spare = static_cast<int64_t>(backend.free_memory() / 2);
  const int64_t bytes = std::min({properties.binding_bytes, spare, int64_t{1} << 30}) / group_bytes * group_bytes;
  const Tensor memory = Tensor::zeros({{bytes / 4}, DType::i32}, backend);
  const Dispatch reading = exercise(true, false).tensor("x", memory, "vec4u").groups(bytes / group_bytes);
  limits.bytes_per_s = static_cast<double>(bytes) / seconds_of(backend, properties, reading);

  for (const bool int8 : {false, true}) {
    if (int8 && !properties.subgroups) break;
    constexpr int64_t turns = 256;
    const int64_t group_operations = turns * threads * 128 * (int8 ? 8 : 2);
    int64_t groups = 1;
    double seconds = 0;
    while (seconds < enough_seconds && groups < 1 << 20) {
      groups *= 4;
      seconds = seconds_of(backend, properties,
                           exercise(false, int8).number("turns", turns).real("factor", 0.5F).groups(groups));
    }
    limits.arithmetic.push_back({int8 ? "int8" : "f32", static_cast<double>(groups * group_operations) / seconds});
  }
  return limits;
}

}  // namespace treadle::webgpu

// The ops of an optimizer's step: "accumulate", "sum_of_squares" and "adamw_step". One launch takes many tensors, and a
// block takes a run of one of them.
#include "treadle/backends/cuda/training/update.h"

#include <algorithm>

#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/training/adamw_step.h"

namespace treadle::cuda {
namespace {

constexpr int threads = 256;

/// A launch's arguments may take 4 KiB.
template <class Work>
struct Table {
  static constexpr int capacity = 4000 / (sizeof(Work) + sizeof(unsigned));

  Work works[capacity];
  unsigned first_blocks[capacity];
  int size;
};

template <class Work>
__global__ void __launch_bounds__(threads) for_each_run(const __grid_constant__ Table<Work> table) {
  int low = 0;
  for (int high = table.size; high - low > 1;) {
    const int middle = (low + high) / 2;
    (table.first_blocks[middle] <= blockIdx.x ? low : high) = middle;
  }
  const Work work = table.works[low];
  follow_previous_kernel();
  work(int64_t{blockIdx.x - table.first_blocks[low]});
}

template <class Work>
void launch_runs(const Stream& stream, const std::vector<Work>& works) {
  for (size_t next = 0; next < works.size();) {
    Table<Work> table = {};
    unsigned blocks = 0;
    for (; next < works.size() && table.size < Table<Work>::capacity; ++next) {
      table.works[table.size] = works[next];
      table.first_blocks[table.size++] = blocks;
      blocks += works[next].runs();
    }
    launch(for_each_run<Work>, {.grid = blocks, .block = threads, .overlap = true}, stream, table);
  }
}

/// Values of which a thread takes `Each` in a run. It reads them all before it writes one, so that the loads overlap.
template <int Each>
struct Run {
  static constexpr int each = Each;

  int64_t runs() const { return divide_up<int64_t>(count, Each * threads); }

  template <class Use>
  __device__ __forceinline__ void visit(int64_t run, const Use& use) const {
#pragma unroll
    for (int i = 0; i < Each; ++i) {
      if (const int64_t at = (run * Each + i) * threads + threadIdx.x; at < count) use(i, at);
    }
  }

  int64_t count;
};

/// out = a + b. Without b it is a copy, and without a too, zeros.
struct Addition : Run<8> {
  __device__ void operator()(int64_t run) const {
    float2 terms[each];
    visit(run, [&](int i, int64_t at) { terms[i] = {a != nullptr ? a[at] : 0, b != nullptr ? b[at] : -0.0f}; });
    visit(run, [&](int i, int64_t at) { out[at] = terms[i].x + terms[i].y; });
  }

  const float* a;
  const float* b;
  float* out;
};

/// A second launch adds up the runs' sums, which it does not square.
struct Squares {
  int64_t runs() const { return std::max<int64_t>(divide_up(count, length), 1); }

  __device__ void operator()(int64_t run) const {
    const int64_t end = min(count, (run + 1) * length);
    float sum = 0;
#pragma unroll 8
    for (int64_t i = run * length + threadIdx.x; i < end; i += threads) sum += squares ? x[i] * x[i] : x[i];
    sum = block_reduce(sum, Add());
    if (threadIdx.x == 0) out[run] = sum;
  }

  const float* x;
  int64_t count;
  int64_t length;
  bool squares;
  float* out;
};

struct AdamWStep : Run<4> {
  __device__ void operator()(int64_t run) const {
    float4 loaded[each];
    visit(run, [&](int i, int64_t at) { loaded[i] = {values[at], first[at], second[at], gradient[at]}; });
    const float4 rate = {rates[0], rates[1], rates[2], rates[3]};
    visit(run, [&](int i, int64_t at) {
      const float value = loaded[i].x;
      const float scaled = loaded[i].w * rate.y;
      const float mean = beta1 * loaded[i].y + rest1 * scaled;
      const float square = beta2 * loaded[i].z + rest2 * scaled * scaled;
      values[at] = value - rate.x * (mean / rate.z / (sqrtf(square / rate.w) + epsilon) + weight_decay * value);
      first[at] = mean;
      second[at] = square;
    });
  }

  float* values;
  float* first;
  float* second;
  const float* gradient;
  const float* rates;
  float beta1;
  float rest1;  // 1 - beta1, which is subtracted as f64
  float beta2;
  float rest2;
  float epsilon;
  float weight_decay;
};

Addition accumulation_of(const Node& node) {
  auto* sum = data<float>(node.inputs[0]);
  return {{node.inputs[0].count()}, node.inputs[1].defined() ? sum : nullptr, data<float>(node.inputs[1]), sum};
}

AdamWStep step_of(const Node& node) {
  const auto& options = node.get<AdamWAttributes>();
  const auto at = [&](int input) { return data<float>(node.inputs[input]); };
  const auto narrow = [](double value) { return static_cast<float>(value); };
  return {{node.inputs[0].count()},
          at(0),
          at(1),
          at(2),
          at(3),
          at(4),
          narrow(options.beta1),
          narrow(1 - options.beta1),
          narrow(options.beta2),
          narrow(1 - options.beta2),
          narrow(options.epsilon),
          narrow(options.weight_decay)};
}

template <class Work>
void add_each(std::span<const Node> nodes, Kernel& kernel, Work (*work_of)(const Node&)) {
  kernel.add_launch([own = std::vector(nodes.begin(), nodes.end()), work_of](const Stream& stream) {
    std::vector<Work> works(own.size());
    std::ranges::transform(own, works.begin(), work_of);
    launch_runs(stream, works);
  });
}

void add_squares(std::span<const Node> nodes, Kernel& kernel) {
  constexpr int64_t length = 16384;
  int64_t runs = 0;
  for (const Node& node : nodes) runs += Squares{.count = node.inputs[0].count(), .length = length}.runs();
  const Tensor parts = kernel.add_workspace(runs * int64_t{sizeof(float)});
  kernel.add_launch([=, own = std::vector(nodes.begin(), nodes.end())](const Stream& stream) {
    std::vector<Squares> squares;
    std::vector<Squares> totals;
    auto* part = data<float>(parts);
    for (const Node& node : own) {
      squares.push_back({data<float>(node.inputs[0]), node.inputs[0].count(), length, true, part});
      const int64_t count = squares.back().runs();
      totals.push_back({part, count, count, false, data<float>(node.outputs[0])});
      part += count;
    }
    launch_runs(stream, squares);
    launch_runs(stream, totals);
  });
}

}  // namespace

void add_updates(std::span<const Node> nodes, Kernel& kernel) {
  const std::string_view op = nodes[0].op->name;
  if (op == "sum_of_squares") return add_squares(nodes, kernel);
  op == "accumulate" ? add_each(nodes, kernel, accumulation_of) : add_each(nodes, kernel, step_of);
}

bool update_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  add_updates({&node, 1}, kernel);
  return true;
}

// A gradient's norm joins one number for each parameter.
bool concatenate_many_kernel(const Node& node, Kernel& kernel) {
  const Tensor& out = node.outputs[0];
  if (node.inputs.size() < 8 || out.rank() != 1 || out.dtype() != DType::f32) return false;
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  kernel.add_launch([node](const Stream& stream) {
    std::vector<Addition> copies;
    auto* to = data<float>(node.outputs[0]);
    for (const Tensor& part : node.inputs) {
      copies.push_back({{part.count()}, data<float>(part), nullptr, to});
      to += part.count();
    }
    launch_runs(stream, copies);
  });
  return true;
}

}  // namespace treadle::cuda

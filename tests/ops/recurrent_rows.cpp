// The causal convolution and the scans. Each row returns the op's result and its whole pool of states.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "ops/differences.h"
#include "ops/harness.h"
#include "ops/placing.h"
#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/convolved_delta.h"
#include "treadle/ops/architecture/head_scan.h"
#include "treadle/ops/architecture/selective_scan.h"

namespace treadle::testing {
namespace {

using Values = std::vector<double>;

/// The sequences of a batch, and the slots that they read and write.
struct Routing {
  const char* label;
  int64_t slots;
  Values starts;
  Values sources;
  std::vector<std::pair<int, int>> destinations;  // token, slot

  int64_t tokens() const { return static_cast<int64_t>(starts.back()); }
};

const Routing decode = {"decode in place", 3, {0, 1, 2}, {2, 0}, {{0, 2}, {1, 0}}};
// Two sequences fork from slot 1, one starts afresh, one keeps a state after each token, and slot 0 is left alone.
const Routing mixed = {
    "forks and checkpoints", 9, {0, 2, 9, 10, 13}, {1, -1, 1, 3}, {{1, 2}, {4, 4}, {8, 5}, {10, 6}, {11, 7}, {12, 3}}};
const Routing unsaved = {"no destination", 1, {0, 3}, {0}, {}};
// Past a GPU's chunks, with checkpoints inside them and at their ends.
const Routing prompt = {"a prompt", 5, {0, 70, 71}, {0, 4}, {{31, 1}, {32, 2}, {68, 3}, {69, 0}, {70, 4}}};
const Routing crowd = {
    "prompts and a draft", 7, {0, 1, 17, 20, 37}, {0, -1, 1, 1}, {{0, 0}, {16, 2}, {17, 3}, {18, 4}, {19, 5}, {36, 6}}};

/// A recurrent op's first five inputs, followed by `own`.
Arrays inputs_of(const Routing& routing, int64_t channels, Shape state, Random& random, const Arrays& own) {
  Values destinations(routing.tokens(), -1);
  for (const auto& [token, slot] : routing.destinations) destinations[token] = slot;
  state.insert(state.begin(), routing.slots);
  Arrays inputs = {random.uniform({routing.tokens(), channels}), random.uniform(state),
                   array_of({std::ssize(routing.starts)}, routing.starts, DType::i32),
                   array_of({std::ssize(routing.sources)}, routing.sources, DType::i32),
                   array_of({routing.tokens()}, destinations, DType::i32)};
  inputs.insert(inputs.end(), own.begin(), own.end());
  return inputs;
}

StateSlots slots_of(const Tensors& in) { return {.starts = in[2], .sources = in[3], .destinations = in[4]}; }

/// Follows each sequence from its source. `advance` changes the state and returns the token's result.
Arrays recur(const Arrays& in, int64_t width, const std::function<Values(int64_t token, Values& state)>& advance) {
  Array result = result_of({in[0].size(0), width});
  Array pool = in[1];
  const int64_t size = std::ssize(pool.values) / pool.size(0);
  for (int64_t sequence = 0; sequence < in[3].size(0); ++sequence) {
    Values state(size);
    if (const auto source = static_cast<int64_t>(in[3][sequence]); source >= 0) {
      std::copy_n(in[1].values.begin() + source * size, size, state.begin());
    }
    for (auto token = static_cast<int64_t>(in[2][sequence]); token < static_cast<int64_t>(in[2][sequence + 1]);
         ++token) {
      std::ranges::copy(advance(token, state), result.values.begin() + token * width);
      if (in[4][token] >= 0) std::ranges::copy(state, pool.values.begin() + static_cast<int64_t>(in[4][token]) * size);
    }
  }
  return {result, pool};
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double softplus(double x) { return std::log1p(std::exp(x)); }

Values part_of(const Array& x, int64_t token, int64_t begin, int64_t count) {
  const auto first = x.values.begin() + token * x.size(1) + begin;
  return {first, first + count};
}

double squared_length(const Values& x) { return std::inner_product(x.begin(), x.end(), x.begin(), 0.0); }

/// One head's state, [key width, value width].
struct Head {
  double* state;
  size_t value_width;

  Values times(const Values& key) const {
    Values result(value_width);
    double* sums = result.data();
    const double* row = state;
    for (const double factor : key) {
      for (size_t j = 0; j < value_width; ++j) sums[j] += factor * row[j];
      row += value_width;
    }
    return result;
  }

  void update(double decay, const Values& key, const Values& value, double strength) const {
    const double* values = value.data();
    double* row = state;
    for (const double factor : key) {
      for (size_t j = 0; j < value_width; ++j) row[j] = decay * row[j] + strength * factor * values[j];
      row += value_width;
    }
  }
};

struct ConvolutionCase {
  int64_t channels;
  int64_t taps;
  bool gated;  // as in LFM2; otherwise with a bias and SiLU
};

Row convolution_row(const Routing& routing, const ConvolutionCase& sizes, Random& random) {
  const int64_t channels = sizes.channels;
  const int64_t taps = sizes.taps;
  const bool gated = sizes.gated;
  const auto gate = [&] { return gated ? random.uniform({routing.tokens(), channels}) : Array(); };
  const auto reference = [=](const Arrays& in) {
    return recur(in, channels, [&](int64_t token, Values& state) {
      Values y(channels);
      for (int64_t c = 0; c < channels; ++c)
        state.push_back(in[0][token * channels + c] * (gated ? in[7][token * channels + c] : 1));
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t tap = 0; tap < taps; ++tap) y[c] += in[5][c * taps + tap] * state[tap * channels + c];
        y[c] = gated ? y[c] * in[8][token * channels + c] : silu(y[c] + in[6][c]);
      }
      state.erase(state.begin(), state.begin() + channels);
      return y;
    });
  };
  return {.op = "causal_convolution",
          .label = formatted("{}, {} channels, {} taps", routing.label, channels, taps),
          .inputs = inputs_of(
              routing, channels, {taps - 1, channels}, random,
              {random.uniform({channels, taps}), gated ? Array() : random.uniform({channels}), gate(), gate()}),
          .call = [=](const Tensors& in) -> Tensors {
            const Convolution parts = {
                .weight = in[5], .bias = in[6], .input_gate = in[7], .output_gate = in[8], .silu = !gated};
            return {causal_convolution(in[0], parts, in[1], slots_of(in)), in[1]};
          },
          .reference = reference,
          .tolerance = 1e-6,
          .constants = {1}};
}

struct ScanCase {
  int64_t heads;
  int64_t key_heads;
  int64_t key_width;
  int64_t value_width;

  int64_t inner() const { return heads * value_width; }
  int64_t keys() const { return key_heads * key_width; }
  Head head(Values& state, int64_t index) const {
    return {state.data() + index * key_width * value_width, static_cast<size_t>(value_width)};
  }
  std::string label(const Routing& routing) const {
    return formatted("{}, {} heads on {}, {} by {}", routing.label, heads, key_heads, key_width, value_width);
  }
  /// With steps, their bias and the rates: some heads forget at once and some hardly at all.
  Arrays inputs(const Routing& routing, Random& random, Arrays own) const {
    own.insert(own.begin(), {random.uniform({routing.tokens(), heads}, -3, 3), random.uniform({heads}, -6, 1),
                             random.uniform({heads}, -3, 1).with(0, 5)});
    return inputs_of(routing, inner() + 2 * keys(), {heads, key_width, value_width}, random, own);
  }
};

Row selective_row(const Routing& routing, const ScanCase& sizes, Random& random,
                  SelectiveScanAttributes attributes = {}) {
  attributes.groups = sizes.key_heads;
  const auto reference = [=](const Arrays& in) {
    return recur(in, sizes.inner(), [&](int64_t token, Values& state) {
      Values y;
      for (int64_t h = 0; h < sizes.heads; ++h) {
        const int64_t key_at = sizes.inner() + h / (sizes.heads / sizes.key_heads) * sizes.key_width;
        const double step = std::clamp<double>(softplus(in[5][token * sizes.heads + h] + in[6][h]),
                                               attributes.least_step, attributes.most_step);
        const Values value = part_of(in[0], token, h * sizes.value_width, sizes.value_width);
        const Head head = sizes.head(state, h);
        head.update(std::exp(-std::exp(in[7][h]) * step), part_of(in[0], token, key_at, sizes.key_width), value, step);
        const Values read = head.times(part_of(in[0], token, key_at + sizes.keys(), sizes.key_width));
        for (size_t i = 0; i < read.size(); ++i) {
          y.push_back((read[i] + in[8][h] * value[i]) * silu(in[9][token * sizes.inner() + std::ssize(y)]));
        }
      }
      return y;
    });
  };
  return {
      .op = "selective_scan",
      .label = sizes.label(routing),
      .inputs = sizes.inputs(routing, random,
                             {random.uniform({sizes.heads}), random.uniform({routing.tokens(), sizes.inner()}, -3, 3)}),
      .call = [=](const Tensors& in) -> Tensors {
        return {selective_scan(in[0], {in[5], in[6], in[7], in[8], in[9], attributes}, in[1], slots_of(in)), in[1]};
      },
      .reference = reference,
      .tolerance = 1e-5,
      .constants = {1},
      .gradient_ops = {"head_scan", "head_scan_gradient"}};
}

Values unit(Values x, double length) {
  const double scale = length / std::sqrt(squared_length(x) + 1e-6);
  for (double& value : x) value *= scale;
  return x;
}

Row delta_row(const Routing& routing, const ScanCase& sizes, Random& random, bool tiled = false) {
  const GatedDeltaAttributes attributes = {.key_heads = sizes.key_heads, .tiled = tiled, .epsilon = 1e-3f};
  const auto reference = [=](const Arrays& in) {
    return recur(in, sizes.inner(), [&](int64_t token, Values& state) {
      Values y;
      for (int64_t h = 0; h < sizes.heads; ++h) {
        const int64_t at = (tiled ? h % sizes.key_heads : h / (sizes.heads / sizes.key_heads)) * sizes.key_width;
        const Values query = unit(part_of(in[0], token, at, sizes.key_width), 1 / std::sqrt(sizes.key_width));
        const Values key = unit(part_of(in[0], token, sizes.keys() + at, sizes.key_width), 1);
        Values change = part_of(in[0], token, 2 * sizes.keys() + h * sizes.value_width, sizes.value_width);
        const Head head = sizes.head(state, h);
        head.update(std::exp(-std::exp(in[7][h]) * softplus(in[5][token * sizes.heads + h] + in[6][h])), key, change,
                    0);
        std::ranges::transform(change, head.times(key), change.begin(), std::minus());
        head.update(1, key, change, sigmoid(in[8][token * sizes.heads + h]));
        const Values read = head.times(query);
        const double scale =
            1 / std::sqrt(squared_length(read) / static_cast<double>(read.size()) + attributes.epsilon);
        for (int64_t i = 0; i < sizes.value_width; ++i) {
          y.push_back(read[i] * scale * in[10][i] * silu(in[9][token * sizes.inner() + std::ssize(y)]));
        }
      }
      return y;
    });
  };
  return {.op = "gated_delta",
          .label = sizes.label(routing),
          .inputs = sizes.inputs(
              routing, random,
              {random.uniform({routing.tokens(), sizes.heads}, -3, 3),
               random.uniform({routing.tokens(), sizes.inner()}, -3, 3), random.uniform({sizes.value_width})}),
          .call = [=](const Tensors& in) -> Tensors {
            return {gated_delta(in[0], {in[5], in[6], in[7], in[8], in[9], in[10], attributes}, in[1], slots_of(in)),
                    in[1]};
          },
          .reference = reference,
          .tolerance = 1e-5,
          .constants = {1},
          .gradient_ops = {"head_scan", "head_scan_gradient"}};
}

/// Its inputs are a delta row's, then the filter and the windows.
Row convolved_row(const Routing& routing, const ScanCase& sizes, Random& random, bool tiled) {
  const int64_t channels = sizes.inner() + 2 * sizes.keys();
  const Row filter = convolution_row(routing, {.channels = channels, .taps = 4}, random);
  Row row = delta_row(routing, sizes, random, tiled);
  row.op = "convolved_delta";
  row.inputs.insert(row.inputs.end(), {filter.inputs[5], filter.inputs[1]});
  row.call = [=](const Tensors& in) -> Tensors {
    const GatedDeltaAttributes attributes = {.key_heads = sizes.key_heads, .tiled = tiled, .epsilon = 1e-3f};
    const Node node = ConvolvedDelta{.recurrence = {in[0], in[1], slots_of(in)},
                                     .delta = {in[5], in[6], in[7], in[8], in[9], in[10], attributes},
                                     .filter = in[11],
                                     .windows = in[12]}
                          .node();
    return {dispatch(*node.op, node.inputs, node.attributes)[0], in[1], in[12]};
  };
  row.reference = [=, scan = row.reference](Arrays in) -> Arrays {
    const Arrays filtered = filter.reference({in[0], in[12], in[2], in[3], in[4], in[11], result_of({channels})});
    in[0] = filtered[0];
    const Arrays scanned = scan(in);
    return {scanned[0], scanned[1], filtered[1]};
  };
  row.constants = {1, 12};
  return row;
}

OP_TABLE(CausalConvolution) {
  for (const Routing& routing : {decode, mixed, unsaved, prompt, crowd}) {
    rows.push_back(convolution_row(routing, {.channels = 277, .taps = 4}, random));
    rows.push_back(convolution_row(routing, {.channels = 32, .taps = 3, .gated = true}, random));
  }
  for (const int64_t taps : {2, 8, 11}) rows.push_back(convolution_row(mixed, {.channels = 20, .taps = taps}, random));
}

OP_TABLE(SelectiveScan) {
  rows.push_back(selective_row(decode, {3, 1, 128, 64}, random));
  rows.push_back(selective_row(mixed, {6, 2, 9, 85}, random));
  rows.push_back(selective_row(mixed, {2, 1, 128, 64}, random));
  rows.push_back(selective_row(unsaved, {4, 4, 16, 8}, random, {.least_step = 0.05f, .most_step = 0.3f}));
  rows.push_back(selective_row(mixed, {2, 2, 256, 12}, random));
  // A GPU takes these in chunks, in bf16. The worst token is one whose query is nearly orthogonal to its key.
  for (const Routing& routing : {prompt, crowd}) {
    rows.emplace_back(selective_row(routing, {2, 1, 128, 32}, random)).gpu_tolerance = 3e-2;
  }
}

OP_TABLE(GatedDelta) {
  rows.push_back(delta_row(decode, {2, 1, 128, 128}, random));
  rows.push_back(delta_row(mixed, {6, 2, 9, 85}, random));
  rows.push_back(delta_row(unsaved, {6, 2, 16, 8}, random, true));
  rows.push_back(delta_row(mixed, {4, 2, 8, 40}, random));
  // A GPU takes these in chunks, in f16.
  rows.emplace_back(delta_row(prompt, {2, 1, 128, 32}, random)).gpu_tolerance = 4e-3;
  rows.emplace_back(delta_row(crowd, {4, 2, 128, 64}, random, true)).gpu_tolerance = 4e-3;
  // The first token's first query and key are zeros.
  Row& silent = rows.emplace_back(delta_row(decode, {2, 2, 1, 4}, random));
  silent.inputs[0] = silent.inputs[0].with(0, 0).with(2, 0);
}

OP_TABLE(ConvolvedDelta) {
  const Routing forks = {"decode with forks", 6, {0, 1, 2, 3, 4}, {1, 1, -1, 3}, {{0, 0}, {1, 2}, {2, 4}}};
  rows.push_back(convolved_row(decode, {4, 2, 128, 128}, random, true));
  rows.push_back(convolved_row(forks, {6, 2, 8, 44}, random, false));
  rows.push_back(convolved_row(mixed, {2, 1, 16, 8}, random, false));
}

Tensors filled(const Arrays& arrays, Backend& backend) {
  Tensors tensors = place(arrays, backend);
  write_inputs(arrays, tensors);
  return tensors;
}

/// The results and the final state of the row's only sequence, fed through slot 0 in chunks of `size` tokens.
std::vector<float> in_chunks(const Row& row, int32_t size, Backend& backend) {
  const Tensors whole = filled(row.inputs, backend);
  const auto tokens = static_cast<int32_t>(whole[0].size(0));
  std::vector<float> results;
  for (int32_t begin = 0; begin < tokens; begin += size) {
    const int32_t count = std::min(size, tokens - begin);
    Tensors in = whole;
    for (Tensor& tensor : in) {
      if (tensor.defined() && tensor.rank() == 2 && tensor.size(0) == tokens)
        tensor = tensor.slice(0, begin, begin + count);
    }
    std::vector<int32_t> destinations(count, -1);
    destinations.back() = 0;
    in[2] = Tensor::from<int32_t>({0, count}, {2}, backend);
    in[4] = Tensor::from(destinations, {count}, backend);
    for (const float value : row.call(in)[0].read<float>()) results.push_back(value);
  }
  for (const float value : whole[1].read<float>()) results.push_back(value);
  return results;
}

Rows one_of_each(const Routing& routing) {
  Random random;
  return {convolution_row(routing, {.channels = 277, .taps = 4}, random), selective_row(routing, {4, 2, 9, 85}, random),
          delta_row(routing, {4, 2, 9, 85}, random)};
}

TEST(RecurrentOps, ChunksChangeNoBit) {
  for (const std::string& set : cpu::instruction_sets()) {
    const auto backend = cpu::make_backend({.threads = 2, .instruction_set = set});
    for (const Row& row : one_of_each({"one sequence", 1, {0, 13}, {0}, {}})) {
      const std::vector<float> whole = in_chunks(row, 13, *backend);
      for (const int32_t size : {1, 2, 5}) EXPECT_EQ(in_chunks(row, size, *backend), whole) << row.op << " on " << set;
    }
  }
}

TEST(RecurrentOps, RefuseSlotsAndStartsOutsideTheirRange) {
  const auto backend = cpu::make_backend({.threads = 2});
  for (const Row& row : one_of_each(decode)) {
    const auto call_with = [&](int input, int64_t index, double value) {
      Arrays inputs = row.inputs;
      inputs[input] = inputs[input].with(index, value);
      row.call(filled(inputs, *backend));
    };
    EXPECT_ERROR(call_with(3, 0, 3), row.op, "slot 3 is outside a pool of 3");
    EXPECT_ERROR(call_with(4, 1, -2), row.op, "slot -2 is outside a pool of 3");
    EXPECT_ERROR(call_with(2, 2, 3), row.op, "the starts must rise from 0 to 2");
    Tensors narrow = filled(row.inputs, *backend);
    narrow[0] = narrow[0].slice(1, 0, 8);
    EXPECT_ERROR(row.call(narrow), row.op, "must");
  }
}

/// The inputs end with the queries, keys, decays and strengths.
Arrays scan_heads(const Arrays& in, const HeadScanAttributes& attributes) {
  const int64_t heads = in[1].size(1);
  const int64_t key_heads = in[5].size(1);
  const int64_t key_width = in[1].size(2);
  const int64_t width = in[1].size(3);
  return recur(in, heads * width, [&](int64_t token, Values& state) {
    Values result;
    for (int64_t h = 0; h < heads; ++h) {
      const int64_t first =
          (token * key_heads + (attributes.tiled ? h % key_heads : h / (heads / key_heads))) * key_width;
      const auto vector = [&](const Array& x) { return Values(&x.values[first], &x.values[first] + key_width); };
      const Head head = {state.data() + h * key_width * width, static_cast<size_t>(width)};
      const double decay = in[7][token * heads + h];
      Values value = part_of(in[0], token, h * width, width);
      const Values recalled = attributes.delta ? head.times(vector(in[6])) : Values(width);
      for (int64_t j = 0; j < width; ++j) value[j] -= decay * recalled[j];
      head.update(decay, vector(in[6]), value, in[8][token * heads + h]);
      std::ranges::copy(head.times(vector(in[5])), std::back_inserter(result));
    }
    return result;
  });
}

NO_GRADIENT(HeadScan, "its rows give the gradients as results", "head_scan");

// The recurrence alone, with its gradients as results, since the harness takes those only on the CPU.
OP_TABLE(HeadScan) {
  constexpr std::array<size_t, 5> varied = {0, 5, 6, 7, 8};
  const auto add = [&](const Routing& routing, const Shape& state, int64_t key_heads, HeadScanAttributes attributes) {
    const int64_t tokens = routing.tokens();
    const Shape keys = {tokens, key_heads, state[1]};
    const auto call = [=](Tensors in) {
      Tensors parameters;
      for (const size_t i : varied) parameters.push_back(in[i] = make_parameter(in[i]));
      const Tensor y = head_scan({in[5], in[6], in[0].reshape({tokens, state[0], -1}), in[7], in[8], attributes}, in[1],
                                 slots_of(in))
                           .reshape({tokens, -1});
      Tensors out = {y.detach(), in[1]};
      for (const Tensor& gradient : gradients(y, parameters, {.output_gradients = {in[9]}}))
        out.push_back(gradient.reshape({-1}));
      return out;
    };
    const auto expected = [=](const Arrays& in) {
      Arrays out = scan_heads(in, attributes);
      for (const size_t i : varied) {
        out.push_back(differences([&](const Arrays& at) { return scan_heads(at, attributes)[0]; }, in, i, in[9]));
        out.back().shape = {std::ssize(out.back().values)};
      }
      return out;
    };
    rows.push_back(
        {.op = "head_scan",
         .label = to_string(state),
         .inputs = inputs_of(
             routing, state[0] * state[2], state, random,
             {random.uniform(keys), random.uniform(keys, -0.2, 0.2), random.uniform({tokens, state[0]}, 0.7, 1),
              random.uniform({tokens, state[0]}, 0, 1), random.uniform({tokens, state[0] * state[2]})}),
         .call = call,
         .reference = expected,
         .tolerance = 2e-5});
  };
  add({"past two spans, and padded", 3, {0, 3, 35, 35}, {1, -1, -1}, {{2, 1}, {20, 2}}}, {4, 3, 2}, 2, {.delta = true});
  add(mixed, {4, 2, 3}, 2, {.tiled = true});
  add(unsaved, {1, 35, 37}, 1, {.delta = true});
  add(unsaved, {2, 130, 5}, 1, {});
}

}  // namespace
}  // namespace treadle::testing

// The ops that carry a language model's training: attention without a cache, the head with its loss, and the fused
// gradients of products, norms and activations.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/bf16_rows.h"
#include "ops/differences.h"
#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/elementwise/activation_gradient.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/norm_gradient.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/linear_cross_entropy.h"

namespace treadle::testing {
namespace {

NO_GRADIENT(Backward, "it is itself a gradient", "packed_attention_gradient", "linear_input_gradient", "norm_gradient",
            "activation_gradient");
const std::string is_a_gradient = "it gives gradients";

Array product(const Array& a, const Array& b) { return reference::linear(a, reference::transpose(b, 0, 1), {}); }

/// The inputs are the query, the key, the value, the starts, the sinks and the slopes.
class AttentionInFloat64 {
 public:
  AttentionInFloat64(const Arrays& in, const AttentionAttributes& attributes)
      : result(result_of({in[0].size(0), in[0].size(1), in[2].size(2)})),
        log_totals(result_of({in[0].size(0), in[0].size(1)})),
        in_(in),
        attributes_(attributes) {
    for (int64_t line = 0; line < std::ssize(log_totals.values); ++line) {
      const std::vector<Key> keys = seen_by(line);
      double total = in[4].defined() ? std::exp(in[4][line % in[0].size(1)]) : 0;
      for (const Key& key : keys) total += key.weight;
      log_totals.values[line] = std::log(total);
      for (const Key& key : keys) add(result, line, key.weight / total, in[2], key.line);
    }
  }

  Arrays gradients(const Array& given) const {
    Arrays of = {result_of(in_[0].shape), result_of(in_[1].shape), result_of(in_[2].shape)};
    for (int64_t line = 0; line < std::ssize(log_totals.values); ++line) {
      const double agreement = dot(given, line, result, line);
      for (const Key& key : seen_by(line)) {
        const double weight = key.weight / std::exp(log_totals[line]);
        const double of_product = weight * (dot(given, line, in_[2], key.line) - agreement) * key.slope;
        add(of[0], line, of_product, in_[1], key.line);
        add(of[1], key.line, of_product, in_[0], line);
        add(of[2], key.line, weight, given, line);
      }
    }
    return of;
  }

  Array result;
  Array log_totals;

 private:
  struct Key {
    int64_t line;
    double weight;  // exp(score)
    double slope;   // of the score in the product
  };

  static double dot(const Array& a, int64_t a_line, const Array& b, int64_t b_line) {
    const int64_t width = a.size(2);
    const double* first = a.values.data() + a_line * width;
    return std::inner_product(first, first + width, b.values.data() + b_line * width, 0.0);
  }

  static void add(Array& to, int64_t line, double factor, const Array& from, int64_t from_line) {
    const int64_t width = to.size(2);
    double* sums = to.values.data() + line * width;
    const double* terms = from.values.data() + from_line * width;
    for (int64_t i = 0; i < width; ++i) sums[i] += factor * terms[i];
  }

  std::vector<Key> seen_by(int64_t line) const {
    const int64_t heads = in_[0].size(1);
    const int64_t kv_heads = in_[1].size(1);
    const int64_t token = line / heads;
    const auto after = std::ranges::upper_bound(in_[3].values, static_cast<double>(token));
    const int64_t end = attributes_.causal ? token + 1 : static_cast<int64_t>(*after);
    const double cap = attributes_.soft_cap;
    std::vector<Key> keys;
    for (auto at = static_cast<int64_t>(after[-1]); at < end; ++at) {
      const int64_t distance = std::abs(at - token);
      if (attributes_.window > 0 && distance >= attributes_.window) continue;
      const int64_t key = at * kv_heads + line % heads / (heads / kv_heads);
      const double scaled = attributes_.scale * dot(in_[0], line, in_[1], key);
      const double penalty = in_[5].defined() ? in_[5][line % heads] * static_cast<double>(distance) : 0;
      keys.push_back({key, std::exp((cap > 0 ? cap * std::tanh(scaled / cap) : scaled) - penalty),
                      attributes_.scale / (cap > 0 ? std::pow(std::cosh(scaled / cap), 2) : 1)});
    }
    return keys;
  }

  const Arrays& in_;
  AttentionAttributes attributes_;
};

struct AttentionCase {
  std::string label;
  std::vector<double> starts;
  Shape heads = {2, 1};   // of the query and of the key
  Shape widths = {8, 8};  // of a key and of a value
  AttentionAttributes attributes = {.scale = 0.7f};
  bool sinks = false;
  bool slopes = false;
};

void add_attention_rows(Rows& rows, Random& random, const AttentionCase& own, DType dtype = DType::f32) {
  const auto tokens = static_cast<int64_t>(own.starts.back());
  Arrays inputs = {random.uniform({tokens, own.heads[0], own.widths[0]}, -2, 2, dtype),
                   random.uniform({tokens, own.heads[1], own.widths[0]}, -1, 1, dtype),
                   random.uniform({tokens, own.heads[1], own.widths[1]}, -1, 1, dtype),
                   array_of({std::ssize(own.starts)}, own.starts, DType::i32),
                   own.sinks ? random.uniform({own.heads[0]}, 0, 2) : Array(),
                   own.slopes ? random.uniform({own.heads[0]}, 0, 0.3) : Array()};
  const AttentionAttributes attributes = own.attributes;
  const auto parts = [=](const Tensors& in) {
    return PackedAttention{in[0], in[1], in[2], in[3], {in[4], in[5]}, attributes};
  };
  rows.push_back({.op = "packed_attention",
                  .label = own.label,
                  .inputs = inputs,
                  .call = [=](const Tensors& in) -> Tensors { return {packed_attention(parts(in))}; },
                  .reference = [=](const Arrays& in) -> Arrays {
                    Array result = AttentionInFloat64(in, attributes).result;
                    result.dtype = dtype;
                    return {result};
                  },
                  .tolerance = 5e-6,
                  .constants = {5}});

  const AttentionInFloat64 forward(inputs, attributes);
  const Array given = random.uniform(forward.result.shape, -1, 1, dtype);
  Arrays expected = forward.gradients(given);
  // A sequence's first query has no gradient but its rounding, so the error is taken over whole tensors.
  for (Array& gradient : expected) {
    gradient.shape = {std::ssize(gradient.values)};
    gradient.dtype = dtype;
  }
  inputs.insert(inputs.end(), {array_of(given.shape, forward.result.values, dtype),
                               array_of(forward.log_totals.shape, forward.log_totals.values), given});
  const auto call = [=](const Tensors& in) {
    Tensors gradients = packed_attention_gradient(parts(in), in[6], in[7], in[8]);
    for (Tensor& gradient : gradients) gradient = gradient.reshape({gradient.count()});
    return gradients;
  };
  rows.push_back({.op = "packed_attention_gradient",
                  .label = own.label,
                  .inputs = inputs,
                  .call = call,
                  .reference = [=](const Arrays&) { return expected; },
                  .tolerance = 5e-6,
                  .no_gradient = is_a_gradient});
}

OP_TABLE(PackedAttention) {
  const AttentionCase cases[] = {
      {.label = "ragged, past a block of keys", .starts = {0, 1, 4, 4, 37, 170, 173}},
      {.label = "no tokens", .starts = {0}},
      {.label = "groups of wide heads",
       .starts = {0, 32, 41},
       .heads = {6, 2},
       .widths = {40, 64},
       .attributes = {.scale = 0.2f}},
      {.label = "odd widths", .starts = {0, 7, 20}, .heads = {3, 3}, .widths = {5, 3}},
      {.label = "window", .starts = {0, 3, 150}, .attributes = {.scale = 0.7f, .window = 9}},
      {.label = "both ways", .starts = {0, 5, 110}, .attributes = {.scale = 0.7f, .causal = false}, .slopes = true},
      {.label = "both ways in a window",
       .starts = {0, 45, 50},
       .attributes = {.scale = 0.7f, .window = 4, .causal = false}},
      {.label = "cap, sinks and slopes",
       .starts = {0, 9, 45},
       .attributes = {.scale = 0.7f, .window = 30, .soft_cap = 1.5f},
       .sinks = true,
       .slopes = true},
  };
  for (const AttentionCase& own : cases) add_attention_rows(rows, random, own);
  repeat_in_bf16(rows, 0.015);
}

// A GPU has kernels for three widths, and skips the mask where a whole tile is seen.
OP_TABLE(PackedAttentionInTiles) {
  const AttentionCase cases[] = {
      {.label = "long", .starts = {0, 3, 200}, .heads = {1, 1}, .widths = {16, 8}, .attributes = {.scale = 0.3f}},
      {.label = "width 128", .starts = {0, 35, 70}, .widths = {128, 72}, .attributes = {.scale = 0.1f}},
      {.label = "width 256", .starts = {0, 2, 37}, .widths = {136, 256}, .attributes = {.scale = 0.1f}},
  };
  for (const AttentionCase& own : cases) add_attention_rows(rows, random, own);
  repeat_in_bf16(rows, 0.015);
}

// The query, the key and the value are views of one tensor of bf16, as a fused projection gives them.
OP_TABLE(PackedAttentionOfBf16) {
  const AttentionCase cases[] = {
      {.label = "narrow", .starts = {0, 3, 70}, .heads = {4, 2}, .widths = {16, 16}, .sinks = true},
      {.label = "odd widths", .starts = {0, 7, 20}, .heads = {3, 3}, .widths = {5, 5}},
      // Hopper's kernels go round their rings, and take several items.
      {.label = "width 64", .starts = {0, 530, 531, 600}, .widths = {64, 64}, .attributes = {.scale = 0.3f}},
      {.label = "width 128", .starts = {0, 7, 290}, .widths = {128, 128}, .attributes = {.scale = 0.9f}, .sinks = true},
      {.label = "both ways in a window",
       .starts = {0, 300, 391},
       .attributes = {.scale = 9, .window = 140, .causal = false}},
      {.label = "a cap", .starts = {0, 150}, .attributes = {.scale = 0.7f, .soft_cap = 1.5f}},
  };
  for (const AttentionCase& own : cases) add_attention_rows(rows, random, own, DType::bf16);
  for (Row& row : rows) {
    row.call = [call = row.call](Tensors in) {
      const Tensor joined = concatenate({in[0], in[1], in[2]}, 1);
      for (int64_t part = 0, end = 0; part < 3; ++part) {
        end += in[part].size(1);
        in[part] = joined.slice(1, end - in[part].size(1), end);
      }
      return call(in);
    };
    row.tolerance = 0.008;
    if (row.op == "packed_attention") row.gradient_tolerance = 0.01;
  }
}

/// The sum, and its gradients in x and in the weight.
Arrays cross_entropy_in_float64(const Arrays& in, const LogitScales& scales, bool with_gradients) {
  Array slopes = reference::linear(in[0], in[1], {});
  const int64_t classes = slopes.size(1);
  const double cap = scales.cap;
  const auto logit = [&](double y) { return cap > 0 ? cap * std::tanh(y * scales.scale / cap) : y * scales.scale; };
  Array loss = result_of({});
  for (int64_t row = 0; row < slopes.size(0); ++row) {
    double* y = slopes.values.data() + row * classes;
    const auto target = static_cast<int64_t>(in[2][row]);
    double total = 0;
    for (int64_t i = 0; i < classes; ++i) total += std::exp(logit(y[i]));
    if (target != ignored_target) loss.values[0] += std::log(total) - logit(y[target]);
    for (int64_t i = 0; i < classes; ++i) {
      const double slope = scales.scale / (cap > 0 ? std::pow(std::cosh(y[i] * scales.scale / cap), 2) : 1);
      y[i] = target == ignored_target ? 0 : (std::exp(logit(y[i])) / total - (i == target ? 1 : 0)) * slope;
    }
  }
  if (!with_gradients) return {loss};
  return {loss, product(slopes, in[1]), product(reference::transpose(slopes, 0, 1), in[0])};
}

OP_TABLE(LinearCrossEntropy) {
  const auto add = [&](int64_t count, const Array& weight, LogitScales scales, int64_t chunk_rows) {
    Array targets = random.integers({count}, 0, static_cast<int>(weight.size(0)) - 1);
    if (count > 2) targets = targets.with(2, ignored_target);
    const Arrays inputs = {random.uniform({count, weight.size(1)}, -4, 4), weight, targets};
    const std::string label = formatted("{} rows, {} {}", count, name(weight.dtype), to_string(weight.shape));
    rows.push_back(
        {.op = "linear_cross_entropy",
         .label = label,
         .inputs = inputs,
         .call = [=](const Tensors& in) -> Tensors { return {linear_cross_entropy(in[0], in[1], in[2], scales)}; },
         .reference = [=](const Arrays& in) { return cross_entropy_in_float64(in, scales, false); },
         .tolerance = 2e-6,
         .gpu_tolerance = 0.02});
    const LinearCrossEntropyAttributes both = {scales, true, true, chunk_rows};
    rows.push_back({.op = "linear_cross_entropy",
                    .label = label + ", in chunks",
                    .inputs = inputs,
                    .call = [=](const Tensors& in) { return linear_cross_entropy_parts(in[0], in[1], in[2], both); },
                    .reference = [=](const Arrays& in) { return cross_entropy_in_float64(in, scales, true); },
                    .tolerance = 2e-5,
                    .gpu_tolerance = 0.05,
                    .no_gradient = is_a_gradient});
  };
  add(7, random.weight({37, 19}, DType::f32), {}, 3);
  add(0, random.weight({5, 4}, DType::f32), {}, 0);
  add(9, random.weight({300, 24}, DType::f32), {.scale = 2, .cap = 1.5f}, 4);
  add(5, random.weight({45, 300}, DType::bf16).placed(Placement::matrix), {.scale = 0.5f}, 2);
  for (const DType dtype : {DType::q8_0, DType::q6_k})
    add(4, random.weight({41, 512}, dtype).placed(Placement::matrix), {.scale = 0.25f, .cap = 30}, 3);
  add(3, random.weight({1100, 8}, DType::f32), {.scale = 9}, 0);
  repeat_in_bf16(rows, 0.05);
}

OP_TABLE(LinearInputGradient) {
  const auto add = [&](int64_t tokens, const Array& weight) {
    rows.push_back({.op = "linear_input_gradient",
                    .label = formatted("{} tokens, {} {}", tokens, name(weight.dtype), to_string(weight.shape)),
                    .inputs = {random.uniform({tokens, weight.size(0)}), weight},
                    .call = [](const Tensors& in) -> Tensors { return {linear_input_gradient(in[0], in[1])}; },
                    .reference = [](const Arrays& in) -> Arrays { return {product(in[0], in[1])}; },
                    .tolerance = 2e-6,
                    .alone = [](const Tensors& in, int64_t token) -> Tensors {
                      return {linear_input_gradient(in[0].slice(0, token, token + 1), in[1])};
                    },
                    .no_gradient = is_a_gradient});
  };
  for (const DType dtype : weight_formats) {
    const int64_t width = block_values(dtype) == 256 ? 512 : block_values(dtype) == 32 ? 288 : 277;
    add(3, random.weight({37, width}, dtype).placed(Placement::matrix));
    add(2, random.weight({5, width}, dtype));
    if (is_quantized(dtype)) add(2, extreme_blocks(256, dtype).placed(Placement::matrix));
  }
  add(26, random.weight({270, 64}, DType::q4_0).placed(Placement::matrix));
  add(0, random.weight({4, 32}, DType::f16).placed(Placement::matrix));
  const auto summed = [](const Arrays& in) -> Arrays {
    const Array first = product(in[0], in[1]);
    return {reference::generate(first.shape, DType::f32, [&](int64_t i) { return first[i] + in[2][i]; })};
  };
  for (const bool by_fusion : {false, true}) {
    rows.push_back({.op = "linear_input_gradient",
                    .label = by_fusion ? "before an add" : "with an earlier gradient",
                    .inputs = {random.uniform({7, 300}), random.weight({300, 21}, DType::f32), random.uniform({7, 21})},
                    .call = [=](const Tensors& in) -> Tensors {
                      return {by_fusion ? in[2] + linear_input_gradient(in[0], in[1])
                                        : linear_input_gradient(in[0], in[1], in[2])};
                    },
                    .reference = summed,
                    .tolerance = 2e-6,
                    .no_gradient = is_a_gradient});
  }
}

OP_TABLE(MatmulInBlocks) {
  for (const Shape& size : {Shape{53, 300, 40}, Shape{13, 20, 421}}) {  // rows, inner, columns
    for (const int turned : {0, 1, 2, 3}) {
      const auto view = [turned](const Tensor& x, int bit) { return (turned & bit) != 0 ? x.transpose(0, 1) : x; };
      const auto plain = [turned](const Array& x, int bit) {
        return (turned & bit) != 0 ? reference::transpose(x, 0, 1) : x;
      };
      const auto stored = [&](int64_t height, int64_t width, int bit) {
        return random.uniform((turned & bit) != 0 ? Shape{width, height} : Shape{height, width});
      };
      rows.push_back(
          {.op = "matmul",
           .label = formatted("{}, form {}", to_string(size), turned),
           .inputs = {stored(size[0], size[1], 1), stored(size[1], size[2], 2)},
           .call = [=](const Tensors& in) -> Tensors { return {matmul(view(in[0], 1), view(in[1], 2))}; },
           .reference = [=](const Arrays& in) -> Arrays { return {product(plain(in[0], 1), plain(in[1], 2))}; },
           .tolerance = 1e-6,
           .no_gradient = "the smaller rows check it"});
    }
  }
}

// Many tokens take the product, and one alone the panels.
OP_TABLE(LinearWithChangingWeights) {
  const auto both = [](const Tensor& x, const Tensors& in) -> Tensors {
    return {linear(x, in[1], in[2]), linear(x, in[3])};
  };
  rows.push_back({.op = "linear",
                  .label = "beside a frozen weight",
                  .inputs = {random.uniform({35, 530}), random.weight({21, 530}, DType::f32), random.uniform({21}),
                             random.weight({37, 530}, DType::bf16).placed(Placement::matrix)},
                  .call = [=](const Tensors& in) { return both(in[0], in); },
                  .reference = [](const Arrays& in) -> Arrays {
                    return {reference::linear(in[0], in[1], in[2]), reference::linear(in[0], in[3], {})};
                  },
                  .tolerance = 1e-5,
                  .alone = [=](const Tensors& in, int64_t token) { return both(in[0].slice(0, token, token + 1), in); },
                  .gpu_tolerance = 0.01});
}

OP_TABLE(NormGradient) {
  for (const Shape& shape : {Shape{2, 3, 37}, Shape{35, 6}, Shape{150, 3}, Shape{0, 8}}) {
    for (const int variant : {0, 1, 2, 3}) {
      const NormGradientAttributes attributes = {{.epsilon = 0.01f, .centered = variant >= 2}, variant % 2 == 1};
      const auto expected = [=](const Arrays& in) {
        const auto forward = [&](const Arrays& at) {
          return reference::normalize(at[0], at[1], at[2], attributes.norm);
        };
        Arrays gradients;
        for (size_t index = 0; index < (attributes.parameters ? 3U : 1U); ++index)
          gradients.push_back(differences(forward, {in[0], in[1], in[1]}, index, in[2]));
        return gradients;
      };
      rows.push_back({.op = "norm_gradient",
                      .label = formatted("{}, variant {}", to_string(shape), variant),
                      .inputs = {random.uniform(shape, 0, 2), random.uniform({shape.back()}), random.uniform(shape)},
                      .call = [=](const Tensors& in) { return norm_gradient(in[0], in[1], in[2], attributes); },
                      .reference = expected,
                      .tolerance = 1e-5,
                      .no_gradient = is_a_gradient});
    }
  }
}

OP_TABLE(ActivationGradient) {
  using enum Activation;
  for (const Activation function : {silu, gelu, gelu_tanh, relu, sigmoid}) {
    for (const bool gated : {false, true}) {
      const auto expected = [=](const Arrays& in) {
        const auto forward = [&](const Arrays& at) { return reference::activate(at[0], function, at[1]); };
        Arrays gradients = {differences(forward, in, 0, in[2])};
        if (gated) gradients.push_back(differences(forward, in, 1, in[2]));
        return gradients;
      };
      const Shape shape = {2, 37};
      rows.push_back({.op = "activation_gradient",
                      .label = formatted("function {}{}", static_cast<int>(function), gated ? ", gated" : ""),
                      .inputs = {random.uniform(shape, -5, 5).with(0, -200).with(1, 200),
                                 gated ? random.uniform(shape) : Array(), random.uniform(shape)},
                      .call = [=](const Tensors& in) { return activation_gradient(in[0], function, in[1], in[2]); },
                      .reference = expected,
                      .tolerance = 1e-5,
                      .no_gradient = is_a_gradient});
    }
  }
}

}  // namespace
}  // namespace treadle::testing

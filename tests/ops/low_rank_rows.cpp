#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/linalg/low_rank.h"

namespace treadle::testing {
namespace {

// The inputs are y, x, the choices, and the two matrices of terms 0 and 2. Term 1 is absent.
constexpr float first_scale = 2;
constexpr float last_scale = 0.7f;

Tensors add_terms(const Tensors& in, int64_t begin, int64_t end) {
  const std::vector<LowRank> terms = {{in[3], in[4], first_scale}, {}, {in[5], in[6], last_scale}};
  return {add_low_rank(in[0].slice(0, begin, end), in[1].slice(0, begin, end), terms, in[2].slice(0, begin, end))};
}

Arrays add_terms_in_float64(const Arrays& in) {
  const Array first = reference::linear(reference::linear(in[1], in[3], {}), in[4], {});
  const Array last = reference::linear(reference::linear(in[1], in[5], {}), in[6], {});
  return {reference::generate(in[0].shape, DType::f32, [&](int64_t i) {
    const double choice = in[2][i / in[0].size(1)];
    return in[0][i] + (choice == 0 ? first_scale * first[i] : choice == 2 ? last_scale * last[i] : 0);
  })};
}

OP_TABLE(LowRank) {
  const auto add = [&](const char* label, const Array& choices, int64_t in, Placement placement) {
    constexpr int64_t out = 37;
    const int64_t tokens = choices.size(0);
    const auto matrix = [&](Shape shape) { return random.weight(std::move(shape), DType::f32).placed(placement); };
    rows.push_back({.op = "low_rank",
                    .label = formatted("{}: {} tokens of {}", label, tokens, in),
                    .inputs = {random.uniform({tokens, out}), random.uniform({tokens, in}), choices, matrix({3, in}),
                               matrix({out, 3}), matrix({40, in}), matrix({out, 40})},
                    .call = [tokens](const Tensors& all) { return add_terms(all, 0, tokens); },
                    .reference = add_terms_in_float64,
                    .tolerance = 1e-5,
                    .alone = [](const Tensors& all, int64_t token) { return add_terms(all, token, token + 1); },
                    .gpu_tolerance = 2e-3});
  };
  const Array mixed = array_of({9}, {0, 0, -1, 2, 2, 2, 1, 3, 0}, DType::i32);
  add("mixed", mixed, 300, Placement::matrix);
  add("plain matrices", mixed, 7, Placement::plain);
  add("one long run", random.integers({53}, 2, 2), 24, Placement::matrix);
  add("empty", random.integers({0}, 0, 0), 24, Placement::matrix);
}

}  // namespace
}  // namespace treadle::testing

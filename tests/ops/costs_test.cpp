// The bytes and operations that ops report to a profile, against counts by hand.
#include "ops/op_test.h"
#include "treadle/core/recording.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/convolved_delta.h"
#include "treadle/ops/architecture/grouped_gradient.h"
#include "treadle/ops/architecture/mixture.h"
#include "treadle/ops/architecture/selective_scan.h"
#include "treadle/ops/attention/write_and_attend.h"
#include "treadle/ops/cache/read_cache.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/inference/sample.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/low_rank.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/projection.h"
#include "treadle/ops/quantization/hessian_update.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/reduce/sum_of_squares.h"
#include "treadle/ops/training/accumulate.h"
#include "treadle/ops/training/adamw_step.h"
#include "treadle/ops/training/bf16_product.h"

namespace treadle::testing {
namespace {

class OpCosts : public StandInTest {
 protected:
  /// Of the last step that `body` records.
  Cost cost(const std::function<void()>& body) {
    const Recording recording(*backend);
    body();
    return cost_of(recording.steps.back().node);
  }
};

void expect_cost(const Cost& cost, double bytes, double operations) {
  EXPECT_DOUBLE_EQ(cost.bytes, bytes);
  EXPECT_DOUBLE_EQ(cost.operations, operations);
}

#define EXPECT_COST(statement, bytes, operations)                     \
  {                                                                   \
    SCOPED_TRACE(#statement);                                         \
    expect_cost(cost([&] { (void)(statement); }), bytes, operations); \
  }

constexpr int slot_bytes = 2 * 2 * 8 * 2;  // a key and a value for two heads, in f16

TEST_F(OpCosts, SimpleOpsTouchEachValueOnce) {
  const Tensor x = zeros({3, 5});
  EXPECT_COST(x + zeros({5}), 4 * (15 + 5 + 15), 15);
  EXPECT_COST(activate(x, Activation::relu), 4 * (15 + 15), 15);
  EXPECT_COST(sum(x), 4 * (15 + 3), 15);
  EXPECT_COST(sum_of_squares(x), 4 * (15 + 1), 2 * 15);
  EXPECT_COST(accumulate(x, zeros({3, 5})), 4 * 3 * 15, 15);
  EXPECT_COST(adamw_step(x, zeros({3, 5}), zeros({3, 5}), zeros({3, 5}), zeros({4}), {}), 4 * (4 + 3) * 15, 16 * 15);
  const SamplingControls controls = {zeros({3}), integers({0, 0, 0}), zeros({3}), zeros({3}), zeros({3})};
  EXPECT_COST(sample(x, controls), 4 * 3 * (5 + 5 + 1), 15);
}

TEST_F(OpCosts, ProductsCountTheirWeights) {
  const Tensor x = zeros({3, 64});
  const Tensor matrix = weight({10, 64}, DType::q8_0);
  constexpr int matrix_bytes = 10 * 2 * 34;
  constexpr int bytes = 4 * 3 * (64 + 10) + matrix_bytes;
  constexpr int operations = 2 * 3 * 64 * 10;
  EXPECT_COST(linear(x, matrix), bytes, operations);
  EXPECT_COST(linear_input_gradient(zeros({3, 10}), matrix), bytes, operations);
  EXPECT_COST(project({.x = x, .matrices = {{matrix}, {matrix}}, .activation = Activation::silu}), bytes + matrix_bytes,
              2 * operations);
  EXPECT_COST(matmul(zeros({2, 3, 5}), zeros({5, 7})), 4 * (30 + 35 + 42), 2 * 42 * 5);
  EXPECT_COST(bf16_product({zeros({3, 5})}, {zeros({5, 7})}), 2 * (3 * 8 + 5 * 8) + 4 * 21, 2 * 21 * 5);
  EXPECT_COST(hessian_update(zeros({5, 5}), zeros({3, 5})), 4 * (25 + 15), 2 * 3 * 15);  // 15 in the triangle
}

TEST_F(OpCosts, AnAdapterCountsOnlyForTheRowsThatChoseIt) {
  const std::vector<LowRank> terms = {{zeros({2, 8}), zeros({6, 2})}, {}, {zeros({3, 8}), zeros({6, 3})}};
  const Tensor choices = integers({0, 2, 2, 1, -1, 3});
  EXPECT_COST(add_low_rank(zeros({6, 6}), zeros({6, 8}), terms, choices), 4 * (36 + 48 + 6 + 28 + 42 + 36),
              2 * (28 + 42 + 42));
}

TEST_F(OpCosts, LookupsCountOnlyTheRowsTouched) {
  const Tensor ids = integers({5, 7});
  const Tensor plain = zeros({100, 32});
  EXPECT_COST(embedding(weight({100, 32}, DType::q4_0), ids), 2 * (4 + 18 + 128), 64);
  EXPECT_COST(take(plain, ids), 2 * (4 + 128 + 128), 0);
  EXPECT_COST(put(plain, ids, zeros({2, 32})), 2 * (4 + 128 + 128), 0);
  EXPECT_COST(put_along(plain, zeros({100, 3}, DType::i32), zeros({3})), 4 * (300 + 3 + 300), 0);
}

// Of four experts, each of three tokens takes two. So one is missed with a chance of 1/8.
TEST_F(OpCosts, ExpertsCountTheShareThatIsLikelyRead) {
  const Tensor x = zeros({3, 8});
  const ExpertLayers layers = experts();
  constexpr int values = 3 * 6 * 8;  // of one expert
  constexpr double read_bytes = 4 * 4 * values * 7.0 / 8;
  EXPECT_COST(expert_mlp({x, {zeros({3, 2}, DType::i32), zeros({3, 2})}, {}, layers}), 4 * (24 + 12 + 24) + read_bytes,
              2 * 6 * values);
  const Mixture mixture = {.x = x, .router = {weight({4, 8})}, .routing = {.chosen = 2}, .layers = layers};
  expect_cost(cost_of(mixture.node()), 4 * (24 + 32 + 24) + read_bytes, 2 * 6 * values + 2 * 3 * 32);

  const Tensor choices = integers({0, 1, 1});
  const Tensor stack = layers.gate.weight;
  EXPECT_COST(grouped_linear(x, choices, {stack}, 4), 4 * (24 + 3 + 18 + 192 * 37.0 / 64), 2 * 3 * 48);
  EXPECT_COST(grouped_input_gradient(zeros({3, 6}), choices, stack, 4), 4 * (18 + 3 + 192 + 24), 2 * 3 * 48);
}

// Of five slots, one is read and one written.
TEST_F(OpCosts, RecurrencesCountOnlyTheSlotsNamed) {
  constexpr int slots = 2 + 1 + 3;  // the values of starts, sources and destinations
  const Tensor x = zeros({3, 18});
  const Tensor states = zeros({5, 2, 4, 5});
  const Tensor windows = zeros({5, 3, 18});
  const Tensor filter = zeros({18, 4});
  EXPECT_COST(causal_convolution(x, {filter}, windows, three_tokens()), 4 * (54 + 2 * 54 + slots + 72 + 54),
              2 * 54 * 4);
  const SelectiveScan scan = {zeros({3, 2}), zeros({2}), zeros({2}), zeros({2}), zeros({3, 10})};
  EXPECT_COST(selective_scan(x, scan, states, three_tokens()), 4 * (54 + 2 * 40 + slots + 12 + 30 + 30), 5 * 3 * 40);
  constexpr int delta_values = 54 + 2 * 40 + slots + 16 + 30 + 5 + 30;
  EXPECT_COST(gated_delta(x, delta(), states, three_tokens()), 4 * delta_values, 7 * 3 * 40);
  const ConvolvedDelta joined = {{x, states, three_tokens()}, delta(), filter, windows, false, weight({9, 9})};
  expect_cost(cost_of(joined.node()), 4 * (delta_values + 72 + 2 * 54), 7 * 3 * 40);
}

TEST_F(OpCosts, TheCacheCountsOnlyTheSlotsTouched) {
  const KvPages pools = cache();
  const Tensor x = zeros({3, 2, 8});
  const Tensor query = zeros({3, 4, 8});
  const Tensor slots = integers({9, 10, 2});
  EXPECT_COST(write_cache(x, x, slots, pools), 4 * (2 * 48 + 3) + 3 * slot_bytes, 2 * 48);
  EXPECT_COST(write_cache(x, {}, slots, {pools.keys}), 4 * (48 + 3) + 1.5 * slot_bytes, 48);
  EXPECT_COST(rope_write_cache({query, x, x}, slots, zeros({4}), slots, pools),
              4 * (2 * 96 + 2 * 48 + 3 + 4 + 3) + 3 * slot_bytes, 3 * (96 + 48));
  EXPECT_COST(read_cache(pools.keys, zeros({1, 3}, DType::i32)), (2 + 4) * 3 * 32 * 16, 3 * 32 * 16);
}

TEST_F(OpCosts, AttentionCountsTheKeysThatItSees) {
  const KvPages pools = cache();
  const Tensor x = zeros({3, 2, 8});
  const PagedSequences sequences{integers({9, 10, 2}), integers({0, 2, 3}), integers({1, 2}).reshape({2, 1})};
  constexpr int bytes = 4 * (2 * 48 + 8);
  constexpr int per_score = 2 * 2 * (8 + 8);
  EXPECT_COST(paged_attention(x, pools, sequences, {}), bytes + (11 + 3) * slot_bytes, (10 + 11 + 3) * per_score);
  EXPECT_COST(paged_attention(x, pools, sequences, {.window = 4}), bytes + (5 + 3) * slot_bytes,
              (4 + 4 + 3) * per_score);
  EXPECT_COST(paged_attention(x, pools, sequences, {.causal = false}), bytes + (11 + 3) * slot_bytes,
              (11 + 11 + 3) * per_score);
  EXPECT_COST(paged_attention(x, pools, sequences, {.window = 1, .causal = false}), bytes + 3 * slot_bytes,
              3 * per_score);
  EXPECT_COST(write_and_attend({.x = {x, x, x},
                                .slots = sequences.positions,
                                .cache = pools,
                                .sequences = sequences,
                                .next_weight = weight({9, 9})}),
              bytes + 4 * (2 * 48 + 3) + (11 + 3) * slot_bytes, (10 + 11 + 3) * per_score);
}

}  // namespace
}  // namespace treadle::testing

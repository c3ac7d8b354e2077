// Each bound on the arguments of the models' ops, from both sides.
#include <cmath>

#include "ops/op_test.h"
#include "support/errors.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/grouped_gradient.h"
#include "treadle/ops/architecture/head_scan.h"
#include "treadle/ops/architecture/selective_scan.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/checks.h"
#include "treadle/ops/elementwise/activation_gradient.h"
#include "treadle/ops/inference/mask_logits.h"
#include "treadle/ops/inference/verify_draft.h"
#include "treadle/ops/linalg/low_rank.h"
#include "treadle/ops/linalg/projection.h"
#include "treadle/ops/position/rope.h"
#include "treadle/ops/reduce/channel_norm.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/training/bf16_product.h"
#include "treadle/ops/training/dropout.h"
#include "treadle/ops/training/linear_cross_entropy.h"
#include "treadle/ops/window/convolution.h"
#include "treadle/ops/window/pool.h"

namespace treadle::testing {
namespace {

using OpLimits = StandInTest;

#define EXPECT_GIVES(tensor, text) EXPECT_EQ(to_string(tensor), text)

TEST_F(OpLimits, Routing) {
  const auto routed = [&](const RoutingAttributes& routing, int64_t count = 6) {
    return route(zeros({1, count}), {}, routing).experts;
  };
  EXPECT_GIVES(routed({.chosen = 6}), "i32 [1, 6]");
  EXPECT_ERROR(routed({.chosen = 7}), "route: it cannot choose 7 of 6 experts.");
  EXPECT_ERROR(routed({.chosen = 0}), "route: it cannot choose 0 of 6 experts.");
  EXPECT_GIVES(routed({.chosen = 4, .groups = 3, .chosen_groups = 2, .group_terms = 2}), "i32 [1, 4]");
  EXPECT_ERROR(routed({.chosen = 5, .groups = 3, .chosen_groups = 2}), "cannot choose 5 of 4 experts");
  EXPECT_ERROR(routed({.groups = 3, .chosen_groups = 0}), "cannot choose 0 of 3 equal groups of 6");
  EXPECT_ERROR(routed({.groups = 3, .chosen_groups = 4}), "cannot choose 4 of 3 equal groups");
  EXPECT_ERROR(routed({.groups = 0}), "cannot choose 1 of 0 equal groups");
  EXPECT_ERROR(routed({.groups = 4}), "of 4 equal groups of 6");
  EXPECT_ERROR(routed({.group_terms = 0}), "a group of 6 cannot rank by its best 0");
  EXPECT_ERROR(routed({.group_terms = 3}), "a group of 6 cannot rank by its best 3");
  EXPECT_ERROR(routed({.groups = 6, .group_terms = 2}), "a group of 1 cannot rank by its best 2");
}

TEST_F(OpLimits, StacksOfLayers) {
  const Tensor x = zeros({2, 8});
  const Tensor choices = integers({0, 0});
  EXPECT_GIVES(grouped_linear(x, choices, {zeros({6, 8})}, 1), "f32 [2, 6]");
  EXPECT_ERROR(grouped_linear(x, choices, {zeros({6, 8})}, 0), "weight is [6, 8], which is no stack of 0 matrices");
  EXPECT_ERROR(grouped_linear(x, choices, {zeros({6, 8})}, 4), "no stack of 4 matrices");
  EXPECT_ERROR(grouped_linear(x, choices, {zeros({0, 8})}, 2), "weight is [0, 8]");
  EXPECT_ERROR(grouped_linear(x, choices, {zeros({6, 7})}, 2), "with rows of 8");
  EXPECT_GIVES(grouped_weight_gradient(zeros({2, 3}), choices, x, 1), "f32 [3, 8]");
  EXPECT_ERROR(grouped_weight_gradient(zeros({2, 3}), choices, x, 0), "the count is 0 but must be 1 or more");
  ExpertLayers layers = experts();
  layers.up.weight = zeros({20, 8});
  EXPECT_ERROR(expert_mlp({x, {zeros({2, 1}, DType::i32), zeros({2, 1})}, {}, layers}),
               "expert_mlp: gate is [24, 8] but up is [20, 8]");
}

TEST_F(OpLimits, Recurrences) {
  const Tensor x = zeros({3, 18});
  const Tensor states = zeros({5, 2, 4, 5});
  EXPECT_GIVES(gated_delta(x, delta({.epsilon = 0}), states, three_tokens()), "f32 [3, 10]");
  EXPECT_ERROR(gated_delta(x, delta({.epsilon = -1}), states, three_tokens()), "gated_delta: epsilon is -1");
  EXPECT_ERROR(gated_delta(x, delta(), zeros({0, 2, 4, 5}), three_tokens()),
               "states is f32 [0, 2, 4, 5], but must not");
  EXPECT_ERROR(gated_delta(x, delta(), states, {integers({0}), integers({}), integers({0, 0, 0})}), "sources is empty");
  EXPECT_GIVES(
      causal_convolution(zeros({0, 4}), {zeros({4, 2})}, zeros({1, 1, 4}), {integers({0}), integers({}), integers({})}),
      "f32 [0, 4]");
  const auto scanned = [&](const SelectiveScanAttributes& attributes) {
    return selective_scan(x, {zeros({3, 2}), zeros({2}), zeros({2}), zeros({2}), zeros({3, 10}), attributes}, states,
                          three_tokens());
  };
  EXPECT_GIVES(scanned({.least_step = 2, .most_step = 2}), "f32 [3, 10]");
  EXPECT_ERROR(scanned({.least_step = 3, .most_step = 2}), "least_step is 3 but must not pass most_step, 2.");
  for (const int64_t heads : {0, 3}) {
    const std::string count = std::to_string(heads);
    EXPECT_ERROR(gated_delta(x, delta({.key_heads = heads}), states, three_tokens()),
                 count + " key heads do not divide the 2");
    EXPECT_ERROR(scanned({.groups = heads}), "selective_scan: " + count + " groups do not divide the 2");
    const Tensor keys = zeros({3, heads, 4});
    EXPECT_ERROR(head_scan({keys, keys, zeros({3, 2, 5}), zeros({3, 2}), zeros({3, 2})}, states, three_tokens()),
                 "head_scan: " + count + " key heads do not divide the 2");
  }
}

TEST_F(OpLimits, PagedAttention) {
  const Tensor query = zeros({1, 4, 8});
  const KvPages pools = cache();
  const PagedSequences token = one_token(0, 0);
  for (const float cap : {-1.0f, INFINITY, NAN}) {
    EXPECT_ERROR(paged_attention(query, pools, token, {.soft_cap = cap}), "the soft cap is",
                 "must be finite, and 0 or more");
  }
  EXPECT_GIVES(paged_attention(query, {pools.keys}, token, {.latent_width = 1}), "f32 [1, 4, 1]");
  EXPECT_GIVES(paged_attention(query, {pools.keys}, token, {.latent_width = 8}), "f32 [1, 4, 8]");
  EXPECT_ERROR(paged_attention(query, {pools.keys}, token, {}), "the latent width is 0", "from 1 to 8");
  EXPECT_ERROR(paged_attention(query, {pools.keys}, token, {.latent_width = 9}), "the latent width is 9");
  EXPECT_ERROR(paged_attention(query, pools, token, {.latent_width = 1}), "must be 0 with a pool of values");
  EXPECT_ERROR(paged_attention(zeros({1, 4, 7}), pools, token, {}), "the widths must match");
  EXPECT_ERROR(paged_attention(query, {zeros({4, 0, 32, 8})}, token, {}), "cache.keys is [4, 0, 32, 8]");
  const Tensor no_pages = zeros({1, 0}, DType::i32);
  EXPECT_ERROR(paged_attention(query, pools, {token.positions, token.starts, no_pages}, {}), "need at least one page");
  EXPECT_GIVES(paged_attention(zeros({0, 4, 8}), pools, {integers({}), token.starts, no_pages}, {}), "f32 [0, 4, 8]");
  const Tensor key = zeros({1, 2, 8});
  EXPECT_ERROR(write_cache(key, key, token.positions, {pools.keys}), "cache.values is undefined");
  EXPECT_ERROR(write_cache(key, {}, token.positions, pools), "value is undefined");
  EXPECT_GIVES(rope(zeros({1, 2, 9}), token.positions, zeros({4})), "f32 [1, 2, 9]");
}

TEST_F(OpLimits, PackedAttention) {
  const auto attended = [&](int64_t tokens, int64_t kv_heads, int64_t starts,
                            const AttentionAttributes& attributes = {}) {
    const Tensor key = zeros({tokens, kv_heads, 8});
    return packed_attention({zeros({tokens, 4, 8}), key, key, zeros({starts}, DType::i32), {}, attributes});
  };
  EXPECT_GIVES(attended(1, 1, 2), "f32 [1, 4, 8]");
  EXPECT_GIVES(attended(0, 4, 1), "f32 [0, 4, 8]");
  EXPECT_ERROR(attended(1, 1, 1), "starts is i32 [1], but needs each sequence's start and then the end");
  EXPECT_ERROR(attended(0, 1, 0), "starts is i32 [0]");
  EXPECT_ERROR(attended(1, 3, 2), "the query's 4 heads must be a multiple of the key's 3.");
  EXPECT_ERROR(attended(1, 0, 2), "a multiple of the key's 0.");
  EXPECT_ERROR(attended(1, 1, 2, {.window = -1}), "the window (-1)");
  EXPECT_ERROR(attended(1, 1, 2, {.soft_cap = -1}), "the soft cap (-1)");
  EXPECT_ERROR(attended(1, 1, 2, {.soft_cap = INFINITY}), "the soft cap (inf)");
  EXPECT_ERROR(attended(1, 1, 2, {.latent_width = 4}), "the latent width (4)");
}

TEST_F(OpLimits, Sampling) {
  EXPECT_GIVES(mask_logits(zeros({1, 64}), zeros({1, 2}, DType::i32)), "f32 [1, 64]");
  EXPECT_ERROR(mask_logits(zeros({1, 65}), zeros({1, 2}, DType::i32)), "too few bits");
  for (const Shape& shape : {Shape{1, 0, 5}, {1, 2, 0}}) {
    EXPECT_ERROR(verify_draft({.probabilities = zeros(shape)}, {}, {}, {}), "which has no token to verify");
  }
}

TEST_F(OpLimits, Training) {
  const Tensor x = zeros({2, 8});
  const auto loss = [&](int64_t classes, const LinearCrossEntropyAttributes& attributes) {
    return linear_cross_entropy_parts(x, zeros({classes, 8}), integers({0, 0}), attributes)[0];
  };
  EXPECT_GIVES(loss(1, {}), "f32 []");
  EXPECT_ERROR(loss(0, {}), "it needs a class (there are 0)");
  EXPECT_ERROR(loss(1, {.logits = {.scale = INFINITY}}), "a finite scale (inf)");
  EXPECT_ERROR(loss(1, {.logits = {.cap = INFINITY}}), "a cap (inf)");
  EXPECT_ERROR(loss(1, {.logits = {.cap = -1}}), "a cap (-1)");
  EXPECT_ERROR(loss(1, {.chunk_rows = -1}), "a chunk (-1)");
  EXPECT_GIVES(dropout(x, integers({0}), {.rate = 0}), "f32 [2, 8]");
  for (const double rate : {-0.5, 1.0, double{NAN}}) {
    EXPECT_ERROR(dropout(x, integers({0}), {.rate = rate}), "dropout: the rate is", "at least 0 and below 1");
  }
  EXPECT_ERROR(bf16_product({x}, {x}), "bf16_product: a has 8 columns, but b has 2 rows.");
  EXPECT_ERROR(add_low_rank(x, x, std::vector<LowRank>(2), integers({0, 0})), "low_rank: it needs at least one term.");
}

// 48 MiB hold 12 Mi logits.
TEST(LossChunks, AreEvenAndAtMost48MibUnlessThatIsUnder96Rows) {
  const LinearCrossEntropyAttributes chosen;
  EXPECT_EQ(chosen.rows_in_chunk(0, 1024), 1);
  EXPECT_EQ(chosen.rows_in_chunk(192, 1 << 16), 192);
  EXPECT_EQ(chosen.rows_in_chunk(193, 1 << 16), 97);
  EXPECT_EQ(chosen.rows_in_chunk(384, 1 << 16), 192);
  EXPECT_EQ(chosen.rows_in_chunk(192, 1 << 20), 96);
  EXPECT_EQ(LinearCrossEntropyAttributes{.chunk_rows = 1}.rows_in_chunk(192, 10), 1);
}

TEST_F(OpLimits, Windows) {
  const Tensor image = zeros({1, 4, 5, 7});
  const auto convolved = [&](int64_t outputs, int64_t inputs, int64_t groups) {
    return conv2d(image, zeros({outputs, inputs, 1, 1}), {}, {.groups = groups});
  };
  EXPECT_GIVES(convolved(6, 2, 2), "f32 [1, 6, 5, 7]");
  EXPECT_ERROR(convolved(6, 4, 0), "conv2d: x has 4 channels", "in 0 groups");
  EXPECT_ERROR(convolved(5, 2, 2), "5 outputs of 2 inputs each");
  EXPECT_ERROR(convolved(6, 1, 3), "in 3 groups");
  EXPECT_ERROR(convolved(6, 4, 2), "6 outputs of 4 inputs each");
  EXPECT_GIVES(max_pool2d(image, {.size = {2, 4}, .padding = {1, 2}}), "f32 [1, 4, 3, 2]");
  EXPECT_ERROR(max_pool2d(image, {.size = {3, 4}, .padding = {2, 2}}),
               "a padding of 2 by 2 is more than half the window");
  EXPECT_ERROR(max_pool2d(image, {.size = {4, 3}, .padding = {2, 2}}), "more than half the window of 4 by 3");
  EXPECT_GIVES(unfold(image, {.size = {3, 4}, .dilation = 2}), "f32 [1, 4, 12, 1]");
  EXPECT_ERROR(unfold(image, {.size = {6, 7}}), "the window spans 6 by 7, but the padded input is only 5 by 7.");
  EXPECT_ERROR(unfold(image, {.size = {5, 10}, .padding = 1}), "spans 5 by 10, but the padded input is only 7 by 9.");
  EXPECT_ERROR(unfold(image, {.size = {1, 0}}), "unfold: the window is 1 by 0, but each must be from 1");
  EXPECT_ERROR(unfold(image, {.stride = {0, 1}}), "the stride is 0 by 1");
  EXPECT_ERROR(unfold(image, {.padding = -1}), "the padding is -1 by -1, but each must be from 0");
  EXPECT_ERROR(unfold(image, {.dilation = {1, INT32_MAX}}), "the dilation is 1 by 2147483647");
  EXPECT_EQ(ImageWindow().places("op", {1, INT32_MAX - 1}).width, INT32_MAX - 1);
  EXPECT_ERROR(ImageWindow().places("op", {2, 1 << 30}), "op: an image has 2^31 - 1 pixels or more.");
}

TEST_F(OpLimits, OneDimensionIsAnImageOfOneRow) {
  backend = cpu::make_backend({.threads = 1});
  using Floats = std::vector<float>;
  const Tensor line = Tensor::from(Floats{1, 2, 4, 8, 16}, {1, 1, 5}, *backend);
  const Tensor taps = Tensor::from(Floats{1, 100}, {1, 1, 2}, *backend);
  const Tensor filtered = conv1d(line, taps, {}, {.stride = 2, .padding = 1, .dilation = 2});
  EXPECT_GIVES(filtered, "f32 [1, 1, 3]");
  EXPECT_EQ(filtered.read<float>(), (Floats{200, 802, 8}));
  EXPECT_EQ(max_pool1d(line).read<float>(), (Floats{2, 8}));
  EXPECT_EQ(average_pool1d(line, {.stride = 3, .padding = 1}).read<float>(), (Floats{0.5, 6}));
  EXPECT_ERROR(conv1d(zeros({5}), taps), "conv1d: x is f32 [5] but must have rank 3");
}

TEST_F(OpLimits, Norms) {
  const Tensor each = zeros({4});
  EXPECT_GIVES(rms_norm(zeros({2, 4}), each, 0), "f32 [2, 4]");
  EXPECT_GIVES(group_norm(zeros({1, 4}), each, each, {.groups = 1, .epsilon = 0}), "f32 [1, 4]");
  EXPECT_ERROR(group_norm(zeros({1, 4}), each, each, {.groups = 0}), "4 channels do not divide into 0 groups");
  EXPECT_ERROR(group_norm(zeros({1, 4}), each, each, {.groups = 3}), "4 channels do not divide into 3 groups");
  EXPECT_ERROR(group_norm(zeros({1, 4}), each, each, {.epsilon = -1}), "group_norm: epsilon is -1");
  EXPECT_GIVES(batch_norm(zeros({1, 4, 2}), each, each, 0).y, "f32 [1, 4, 2]");
  EXPECT_ERROR(batch_norm(zeros({1, 4}), each, each, 0), "a variance needs two values of each channel");
}

TEST_F(OpLimits, WhatNoFrontFunctionWouldBuild) {
  const Tensor x = zeros({2, 32});
  stand_in().declined = {"activation", "activation_gradient"};
  EXPECT_ERROR(activate(x, Activation{9}), "activation: 9 is no Activation.");
  EXPECT_ERROR(activation_gradient(x, Activation{9}, {}, x), "activation_gradient: 9 is no Activation.");
  EXPECT_ERROR(concatenate({zeros({2, 32}, DType::q8_0)}, 0),
               "the first part is q8_0 [2, 32] but must have a plain dtype");
  EXPECT_ERROR(project({.x = x, .matrices = {{x}, {x}, {x}}, .activation = Activation::silu}),
               "needs one matrix, or two");
  EXPECT_ERROR(project({.x = x, .norm_bias = zeros({32}), .matrices = {{x}}}), "but no norm");
  const Op op = {.name = "other"};
  EXPECT_ERROR(Projection::of({.op = &op}), "a node of the op other is no projection");
  EXPECT_ERROR(input({.op = &op, .inputs = {x}}, 1, "y"), "other: it has 1 inputs, but y is input 2.");
}

}  // namespace
}  // namespace treadle::testing

// What each fusion pass joins, and what it must leave. The rows of the joined ops check their values.
#include "ops/op_test.h"
#include "treadle/core/program.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/architecture/convolved_delta.h"
#include "treadle/ops/architecture/mixture.h"
#include "treadle/ops/attention/write_and_attend.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/fusion/attention.h"
#include "treadle/ops/fusion/deltas.h"
#include "treadle/ops/fusion/early_take.h"
#include "treadle/ops/fusion/gradient_sums.h"
#include "treadle/ops/fusion/mixtures.h"
#include "treadle/ops/fusion/projections.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/linalg/low_rank.h"
#include "treadle/ops/linalg/projection.h"

namespace treadle::testing {
namespace {

using Tensors = std::vector<Tensor>;

class Fusion : public StandInTest {
 protected:
  /// The names of the ops that are left.
  std::string fused(const std::function<Tensors()>& body) {
    program.emplace(Program::capture(*backend, body));
    std::string ops;
    for (const Step& step : program->steps()) ops += (ops.empty() ? "" : " ") + std::string(step.node.op->name);
    return ops;
  }
  const Node& node(size_t index) const { return program.value().steps().at(index).node; }

  std::optional<Program> program;
  Tensor x = zeros({3, 8});
  Tensor gain = zeros({8});
};

TEST_F(Fusion, ATakeMovesBeforeTheStepsThatFeedOnlyIt) {
  stand_in().pass = take_rows_early;
  const Tensor matrix = weight({8, 8});
  const Tensor rows = integers({2, 0});
  EXPECT_EQ(fused([&] { return Tensors{take(linear(x, matrix) + x, rows)}; }), "take linear add");
  EXPECT_EQ(node(2).outputs[0].shape(), (Shape{2, 8}));
  EXPECT_EQ(fused([&] { return Tensors{linear(take(linear(x, matrix), rows), matrix)}; }), "take linear linear");
  const auto keeps_first = [&] {
    const Tensor y = linear(x, matrix);
    return Tensors{take(linear(y, matrix), rows), y};
  };
  EXPECT_EQ(fused(keeps_first), "linear take linear");
  EXPECT_EQ(fused([&] { return Tensors{take(x + gain, rows)}; }), "add take");
  const Tensor all = integers({2, 1, 0});
  EXPECT_EQ(fused([&] { return Tensors{take(linear(x, matrix), all)}; }), "linear take");
}

#define EXPECT_FUSED(ops, ...) EXPECT_EQ(fused([&] { return Tensors{__VA_ARGS__}; }), ops)

class ProjectionFusion : public Fusion {
 protected:
  ProjectionFusion() { stand_in().pass = fuse_projections; }
  Tensor layer(const Tensor& input) { return linear(input, weight({8, 8})); }
};

TEST_F(ProjectionFusion, TakesAResidualFromEitherSide) {
  EXPECT_FUSED("projection", layer(x) + x);
  EXPECT_EQ(Projection::of(node(0)).residual.storage(), x.storage());
  EXPECT_FUSED("projection", x + layer(x));
  EXPECT_EQ(Projection::of(node(0)).residual.storage(), x.storage());
  EXPECT_FUSED("linear", layer(x));
  stand_in().declined = {"projection"};
  EXPECT_FUSED("linear add", layer(x) + x);
}

TEST_F(ProjectionFusion, LeavesALayerThatReadsItsNeighboursResult) {
  const Tensor tall = zeros({8, 8});
  EXPECT_FUSED("linear linear", linear(tall, layer(tall)));
  EXPECT_FUSED("linear linear", layer(layer(x)));
}

TEST_F(ProjectionFusion, AdaptersWaitUntilTheLayersOfTheirInputAreDone) {
  const std::vector<LowRank> terms = {{zeros({2, 8}), zeros({8, 2})}};
  const auto adapted = [&](const Tensor& input) {
    return add_low_rank(layer(input), input, terms, zeros({input.size(0)}, DType::i32));
  };
  EXPECT_FUSED("projection low_rank low_rank low_rank", adapted(x), adapted(x), adapted(x));
  EXPECT_FUSED("linear low_rank linear low_rank", adapted(x), adapted(zeros({3, 8})));
  const Tensor tall = zeros({8, 8});
  EXPECT_FUSED("linear low_rank linear", linear(tall, adapted(tall)));
}

TEST_F(Fusion, AnInputGradientTakesTheAddAfterIt) {
  stand_in().pass = fuse_gradient_sums;
  const auto product = [&](const Tensor& earlier = {}) { return linear_input_gradient(x, weight({8, 8}), earlier); };
  const Tensor other = zeros({3, 8});
  EXPECT_FUSED("linear_input_gradient", product() + other);
  EXPECT_EQ(node(0).inputs[2].storage(), other.storage());
  EXPECT_FUSED("linear_input_gradient", other + product());
  EXPECT_EQ(node(0).inputs[2].storage(), other.storage());
  EXPECT_FUSED("linear_input_gradient add", product(x) + other);
  EXPECT_FUSED("linear_input_gradient add", product() + gain);
  EXPECT_FUSED("linear_input_gradient add", product(), x + other);
  EXPECT_FUSED("linear_input_gradient multiply", product() * other);
}

class MixtureFusion : public Fusion {
 protected:
  MixtureFusion() { stand_in().pass = fuse_mixtures; }
  Routes routes_for(const Tensor& h, int64_t count = 4) {
    return route(linear(h, weight({count, 8})), {}, {.chosen = 2});
  }
  Tensor mixed(const Tensor& h, const Tensor& residual = {}) {
    return expert_mlp({h, routes_for(h), residual, experts()});
  }
};

TEST_F(MixtureFusion, JoinsAWholeBlock) {
  const auto block = [&](const Tensor& input) { return input + mixed(rms_norm(input, gain, 0.5f)); };
  EXPECT_FUSED("mixture mixture", block(block(x)));
  const Mixture parts = Mixture::of(node(0));
  EXPECT_EQ(parts.x.storage(), x.storage());
  EXPECT_EQ(parts.residual.storage(), x.storage());
  EXPECT_EQ(parts.norm_weight.storage(), gain.storage());
  EXPECT_EQ(parts.epsilon, 0.5f);
  EXPECT_EQ(parts.routing.chosen, 2);
  EXPECT_FUSED("mixture", mixed(x) + x);
  EXPECT_EQ(Mixture::of(node(0)).residual.storage(), x.storage());
  stand_in().declined = {"mixture"};
  EXPECT_FUSED("norm linear route expert_mlp add", block(x));
}

TEST_F(MixtureFusion, LeavesANormOrAnAddThatItCannotExpress) {
  EXPECT_FUSED("norm mixture", mixed(layer_norm(x, gain, {}, 0)));
  EXPECT_FUSED("norm mixture", mixed(normalize(x, gain, gain, {})));
  EXPECT_FUSED("norm mixture", rms_norm(x, gain, 0), mixed(x));
  EXPECT_FUSED("mixture add", mixed(x) + gain);
  EXPECT_FUSED("mixture add", mixed(x, x) + x);
  EXPECT_FUSED("mixture add", mixed(x), x + x);
}

TEST_F(MixtureFusion, LeavesARouterOfAnotherInputOrWithOtherReaders) {
  const std::string apart = "linear route expert_mlp";
  EXPECT_FUSED(apart, expert_mlp({x, routes_for(zeros({3, 8})), {}, experts()}));
  EXPECT_FUSED(apart, expert_mlp({x, routes_for(x, 3), {}, experts()}));
  for (size_t kept = 0; kept < 3; ++kept) {
    const auto body = [&] {
      const Tensor logits = linear(x, weight({4, 8}));
      const Routes routes = route(logits, {}, {.chosen = 2});
      return Tensors{expert_mlp({x, routes, {}, experts()}), Tensors{logits, routes.experts, routes.weights}[kept]};
    };
    EXPECT_EQ(fused(body), apart) << kept;
  }
  EXPECT_FUSED("linear route", routes_for(x).weights);
}

class DeltaFusion : public Fusion {
 protected:
  DeltaFusion() { stand_in().pass = fuse_deltas; }
  Tensor layer(const Convolution& convolution, const StateSlots& own, int64_t window_slots = 5) {
    return gated_delta(causal_convolution(input, convolution, zeros({window_slots, 3, 18}), own), delta(), states,
                       slots);
  }

  Tensor input = zeros({3, 18});
  Tensor states = zeros({5, 2, 4, 5});
  StateSlots slots = three_tokens();
  Convolution plain = {.weight = zeros({18, 4}), .silu = true};
};

TEST_F(DeltaFusion, JoinsAPlainFilterAndNamesTheSecondMatrixAfterIt) {
  const Tensor second = weight({8, 8});
  EXPECT_FUSED("convolved_delta linear linear", linear(linear(layer(plain, slots), weight({8, 10})), second));
  EXPECT_TRUE(ConvolvedDelta::of(node(0)).settled);
  EXPECT_EQ(ConvolvedDelta::of(node(0)).next_weight.storage(), second.storage());
  EXPECT_EQ(ConvolvedDelta::of(node(0)).recurrence.x.storage(), input.storage());
  EXPECT_FUSED("convolved_delta convolved_delta", layer(plain, slots), layer(plain, slots));
  EXPECT_FALSE(ConvolvedDelta::of(node(1)).settled) << "The first writes its states.";
}

TEST_F(DeltaFusion, LeavesAnyOtherFilterOrOtherSlots) {
  const std::string apart = "causal_convolution gated_delta";
  EXPECT_FUSED(apart, layer({.weight = plain.weight}, slots));
  EXPECT_FUSED(apart, layer({.weight = plain.weight, .bias = zeros({18}), .silu = true}, slots));
  EXPECT_FUSED(apart, layer({.weight = plain.weight, .input_gate = input, .silu = true}, slots));
  EXPECT_FUSED(apart, layer({.weight = plain.weight, .output_gate = input, .silu = true}, slots));
  EXPECT_FUSED(apart, layer(plain, slots, 6));
  for (Tensor StateSlots::* part : {&StateSlots::starts, &StateSlots::sources, &StateSlots::destinations}) {
    StateSlots other = slots;
    other.*part = three_tokens().*part;
    EXPECT_FUSED(apart, layer(plain, other));
  }
  EXPECT_FUSED(apart, causal_convolution(input, plain, zeros({5, 3, 18}), slots),
               gated_delta(input, delta(), states, slots));
}

class AttentionFusion : public Fusion {
 protected:
  AttentionFusion() { stand_in().pass = fuse_attention; }
  Tensor attend(const Tensor& query) { return paged_attention(query, pools, sequences, {.window = 7}); }
  Tensor turned(const QueryKeyValue& parts) {
    return attend(rope_write_cache(parts, sequences.positions, frequencies, slots, pools, {.interleaved = true}));
  }
  Tensor written(const KvPages& target, int64_t tokens = 1) {
    write_cache(zeros({tokens, 2, 8}), zeros({tokens, 2, 8}), zeros({tokens}, DType::i32), target);
    return attend(head);
  }

  KvPages pools = cache();
  PagedSequences sequences = one_token(0, 0);
  Tensor head = zeros({1, 2, 8});
  Tensor frequencies = zeros({4});
  Tensor slots = integers({0});
};

TEST_F(AttentionFusion, JoinsTheNormsRopeAndTheWrite) {
  const Tensor key = zeros({1, 2, 8});
  EXPECT_FUSED("write_and_attend", turned({rms_norm(head, gain, 1), rms_norm(key, gain, 2), rms_norm(head, gain, 3)}));
  const WriteAndAttend parts = WriteAndAttend::of(node(0));
  EXPECT_EQ(parts.x.query.storage(), head.storage());
  EXPECT_EQ(parts.x.key.storage(), key.storage());
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(parts.norms[i].epsilon, i + 1);
  EXPECT_EQ(parts.frequencies.storage(), frequencies.storage());
  EXPECT_EQ(parts.slots.storage(), slots.storage());
  EXPECT_TRUE(parts.rope.interleaved);
  EXPECT_EQ(parts.attention.window, 7);
  EXPECT_TRUE(parts.settled);
  EXPECT_FUSED("write_and_attend write_and_attend", written(pools), written(pools));
  EXPECT_FALSE(WriteAndAttend::of(node(0)).frequencies.defined());
  EXPECT_FALSE(WriteAndAttend::of(node(1)).settled) << "The first writes its cache.";
}

TEST_F(AttentionFusion, LeavesANormThatItCannotExpress) {
  EXPECT_FUSED("norm write_and_attend", turned({layer_norm(head, gain, {}, 0), head, head}));
  EXPECT_FUSED("norm write_and_attend", turned({normalize(head, gain, gain, {}), head, head}));
  EXPECT_FUSED("norm write_and_attend", turned({rms_norm(rms_norm(head, gain, 0), gain, 0), head, head}));
  EXPECT_FUSED("norm write_and_attend", rms_norm(head, gain, 0), turned({head, head, head}));
}

TEST_F(AttentionFusion, LeavesAWriteOfOtherTokensOrToAnotherCache) {
  EXPECT_FUSED("write_cache paged_attention", written({pools.keys, cache().values}));
  EXPECT_FUSED("write_cache paged_attention", written({cache().keys, pools.values}));
  EXPECT_FUSED("write_cache paged_attention", written(pools, 2));
  EXPECT_FUSED("add paged_attention", attend(head + head));
  const QueryKeyValue parts = {head, head, head};
  EXPECT_FUSED("rope_write_cache paged_attention", attend(rope_write_cache(parts, slots, frequencies, slots, pools)));
  EXPECT_FUSED("rope_write_cache paged_attention",
               rope_write_cache(parts, sequences.positions, frequencies, slots, pools), attend(head));
  const auto latent = [&] {
    write_cache(head, {}, slots, {pools.keys});
    return paged_attention(head, {pools.keys}, sequences, {.latent_width = 4});
  };
  EXPECT_FUSED("write_cache paged_attention", latent());
}

TEST_F(AttentionFusion, IsSettledUnlessAnEarlierStepWritesWhatItReads) {
  const Tensor all = zeros({3}, DType::i32);
  slots = all.slice(0, 1, 2);
  for (const int64_t place : {0, 1, 2}) {
    const auto body = [&] {
      put(all.slice(0, place, place + 1), integers({0}), integers({0}));
      return Tensors{turned({head, head, head})};
    };
    ASSERT_EQ(fused(body), "put write_and_attend");
    EXPECT_EQ(WriteAndAttend::of(node(1)).settled, place != 1);
  }
}

TEST_F(AttentionFusion, NamesTheMatricesThatFollowUnlessTheyAreExperts) {
  const Tensors matrices = {weight({8, 8}), weight({8, 8}), weight({8, 8})};
  const auto after = [&](const std::function<Tensor(const Tensor&)>& next) {
    fused([&] { return Tensors{next(linear(written(pools).reshape({2, 8}), matrices[0]) + gain)}; });
    const WriteAndAttend parts = WriteAndAttend::of(node(0));
    return std::vector{parts.next_weight.storage(), parts.later_weights[0].storage(), parts.later_weights[1].storage()};
  };
  using Storages = std::vector<std::shared_ptr<Storage>>;
  EXPECT_EQ(after([&](const Tensor& h) { return project({.x = h, .matrices = {{matrices[1]}, {matrices[2]}}})[0]; }),
            (Storages{matrices[0].storage(), matrices[1].storage(), matrices[2].storage()}));
  EXPECT_EQ(after([&](const Tensor& h) { return linear(h, matrices[1]); }),
            (Storages{matrices[0].storage(), matrices[1].storage(), nullptr}));
  EXPECT_EQ(after([&](const Tensor& h) { return grouped_linear(h, integers({0, 0}), {matrices[1]}, 2); }),
            (Storages{matrices[0].storage(), nullptr, nullptr}));
}

}  // namespace
}  // namespace treadle::testing

#pragma once

#include <gtest/gtest.h>

#include "support/stand_in_backend.h"
#include "treadle/ops/architecture/expert_mlp.h"
#include "treadle/ops/architecture/gated_delta.h"
#include "treadle/ops/attention/paged_attention.h"

namespace treadle::testing {

/// Makes arguments of the right shapes, for tests that do not look at values.
class OpTest : public ::testing::Test {
 protected:
  explicit OpTest(std::shared_ptr<Backend> device = cpu::make_backend({.threads = 2})) : backend(std::move(device)) {}

  Tensor zeros(Shape shape, DType dtype = DType::f32) { return Tensor::zeros({std::move(shape), dtype}, *backend); }
  Tensor integers(const std::vector<int32_t>& values) { return Tensor::from(values, {std::ssize(values)}, *backend); }

  Tensor weight(Shape shape, DType dtype = DType::f32, WeightUse use = WeightUse::matrix) {
    return backend->load_weight(Tensor::on_host({std::move(shape), dtype}), {.use = use});
  }

  /// Four pages of two KV heads, eight wide.
  KvPages cache() {
    const TensorSpec spec{{4, 2, page_tokens, 8}, DType::f16};
    return {backend->allocate_cache(spec, Layout::keys), backend->allocate_cache(spec, Layout::values)};
  }

  PagedSequences one_token(int32_t position, int32_t page) {
    return {.positions = integers({position}), .starts = integers({0, 1}), .pages = integers({page}).reshape({1, 1})};
  }

  /// Three tokens of one sequence, which reads slot 0 and writes slot 1.
  StateSlots three_tokens() { return {integers({0, 3}), integers({0}), integers({-1, -1, 1})}; }

  /// For three tokens, and states of [slots, 2, 4, 5]. With one key head, x has 18 channels.
  GatedDelta delta(GatedDeltaAttributes attributes = {}) {
    return {zeros({3, 2}), zeros({2}), zeros({2}), zeros({3, 2}), zeros({3, 10}), zeros({5}), attributes};
  }

  /// Four of them, from 8 values through 6 to 8.
  ExpertLayers experts() { return {{weight({24, 8})}, {weight({24, 8})}, {weight({32, 6})}, {.count = 4}}; }

  std::shared_ptr<Backend> backend;
};

/// On a backend that records every op as one step.
class StandInTest : public OpTest {
 protected:
  StandInTest() : OpTest(std::make_shared<StandInBackend>()) {}

  StandInBackend& stand_in() { return static_cast<StandInBackend&>(*backend); }
};

}  // namespace treadle::testing

// What the host tells kernels about where tokens go.
#pragma once

#include "treadle/backends/cuda/linalg/product.h"
#include "treadle/ops/architecture/route.h"

namespace treadle::cuda {

/// A warp routes a token: a lane holds some of its logits, and then one of its choices.
inline constexpr int most_routed_experts = 512;
inline constexpr int most_chosen = 32;
inline constexpr int most_expert_groups = 32;

/// Routes that are given, or logits from which each kernel that needs them finds them, which saves a kernel.
struct RouteSource {
  int count = 0;  // of experts
  int chosen = 0;

  const int32_t* experts = nullptr;  // [tokens, chosen]
  const float* weights = nullptr;
  Fault outside;  // of an expert that does not exist

  const float* logits = nullptr;  // [tokens, parts, count], to be added up
  int parts = 1;
  const float* choice_bias = nullptr;
  RoutingAttributes routing;
};

inline bool can_route(int64_t count, const RoutingAttributes& routing) {
  return count <= most_routed_experts && routing.chosen <= most_chosen && routing.groups <= most_expert_groups;
}

/// Writes [tokens, chosen] of each.
void write_routes(const RouteSource& source, int tokens, int32_t* experts, float* weights, const Stream& stream);

/// A linear layer in a float format, behind an optional RMS norm.
struct RouterProduct {
  ProductInput input;
  const std::byte* units = nullptr;
  const float* bias = nullptr;
  DType dtype = DType::f32;
  int count = 0;
  float* logits = nullptr;  // as in RouteSource
};

/// A router is too small to occupy the device by its rows alone, so its columns are cut into this many parts.
int router_parts(int64_t width);
void multiply_router(const RouterProduct& product, const Stream& stream);

}  // namespace treadle::cuda

#include "treadle/ops/architecture/route.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "treadle/backends/cpu/scratch.h"
#include "treadle/backends/cpu/strided.h"

namespace treadle::cpu {
namespace {

/// Fills `best` with the indices of the greatest of `values`, the greatest first.
void find_best(std::span<const float> values, std::span<int32_t> best) {
  size_t found = 0;
  for (int32_t index = 0; index < std::ssize(values); ++index) {
    if (found == best.size() && !ranks_above(values[index], values[best.back()])) continue;
    found = std::min(found + 1, best.size());
    size_t place = found - 1;
    for (; place > 0 && ranks_above(values[index], values[best[place - 1]]); --place) best[place] = best[place - 1];
    best[place] = index;
  }
}

void score(const float* logits, Scoring scoring, std::span<float> scores) {
  if (scoring == Scoring::sigmoid) {
    for (size_t i = 0; i < scores.size(); ++i) scores[i] = 1 / (1 + std::exp(-logits[i]));
    return;
  }
  const float largest = *std::max_element(logits, logits + scores.size());
  for (size_t i = 0; i < scores.size(); ++i) scores[i] = std::exp(logits[i] - largest);
  const float total = std::accumulate(scores.begin(), scores.end(), 0.0f);
  for (float& value : scores) value /= total;
}

/// `totals` is room for a value for each group.
void keep_best_groups(const RoutingAttributes& routing, std::span<float> merits, float* totals) {
  const size_t size = merits.size() / routing.groups;
  for (int64_t group = 0; group < routing.groups; ++group) {
    const std::span<const float> own = merits.subspan(group * size, size);
    std::array<int32_t, 2> best{};
    find_best(own, std::span(best).first(routing.group_terms));
    totals[group] = own[best[0]] + (routing.group_terms == 2 ? own[best[1]] : 0);
  }
  for (int64_t group = 0; group < routing.groups; ++group) {
    int64_t rank = 0;
    for (int64_t other = 0; other < routing.groups; ++other) {
      const bool ahead =
          other < group ? !ranks_above(totals[group], totals[other]) : ranks_above(totals[other], totals[group]);
      rank += ahead ? 1 : 0;
    }
    if (rank >= routing.chosen_groups)
      std::fill_n(&merits[group * size], size, -std::numeric_limits<float>::infinity());
  }
}

void route_token(const Node& node, const RoutingAttributes& routing, int64_t token) {
  const int64_t count = node.inputs[0].size(1);
  const float* bias = data<float>(node.inputs[1]);
  const std::span scores(scratch<RoutingAttributes>(3 * count), count);
  const std::span merits(scores.data() + count, count);
  score(data<float>(node.inputs[0]) + token * count, routing.scoring, scores);
  for (int64_t i = 0; i < count; ++i) merits[i] = bias != nullptr ? scores[i] + bias[i] : scores[i];
  if (routing.chosen_groups < routing.groups) keep_best_groups(routing, merits, merits.data() + count);

  const std::span experts(data<int32_t>(node.outputs[0]) + token * routing.chosen, routing.chosen);
  find_best(merits, experts);
  float total = 0;
  for (const int32_t expert : experts) total += scores[expert];
  const float divisor = routing.normalize ? total + routing.epsilon : 1;
  float* weights = data<float>(node.outputs[1]) + token * routing.chosen;
  for (const int32_t expert : experts) *weights++ = scores[expert] / divisor * routing.scale;
}

}  // namespace

bool route_kernel(const Node& node, Kernel& kernel) {
  if (!std::ranges::all_of(node.inputs, is_dense)) return false;
  const Tensor& logits = node.inputs[0];
  kernel.add_loop(logits.size(0), 32 * logits.size(1), [node, routing = node.get<RoutingAttributes>()](Range tokens) {
    for (int64_t token = tokens.begin; token < tokens.end; ++token) route_token(node, routing, token);
  });
  return true;
}

}  // namespace treadle::cpu

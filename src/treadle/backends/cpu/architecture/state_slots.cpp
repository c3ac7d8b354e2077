#include "treadle/backends/cpu/architecture/state_slots.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "treadle/backends/cpu/scratch.h"
#include "treadle/base/format.h"

namespace treadle::cpu {
namespace {

SequencePart locate(std::string_view op, const Recurrence& recurrence, int64_t sequence) {
  const auto& [x, states, slots] = recurrence;
  const int32_t begin = data<int32_t>(slots.starts)[sequence];
  const int32_t end = data<int32_t>(slots.starts)[sequence + 1];
  const bool last = sequence + 1 == slots.sources.size(0);
  if (begin < 0 || begin > end || end > x.size(0) || (sequence == 0 && begin != 0) || (last && end != x.size(0))) {
    fail(ErrorKind::invalid_argument, "{}: sequence {} runs from {} to {}, but the starts must rise from 0 to {}.", op,
         sequence, begin, end, x.size(0));
  }
  const auto check = [op, count = states.size(0)](int32_t slot) {
    if (slot < -1 || slot >= count)
      fail(ErrorKind::invalid_argument, "{}: slot {} is outside a pool of {}.", op, slot, count);
  };
  const int32_t source = data<int32_t>(slots.sources)[sequence];
  const int32_t* destinations = data<int32_t>(slots.destinations);
  check(source);
  std::for_each(destinations + begin, destinations + end, check);
  const int64_t stride = states.strides()[0];
  return {.first_token = begin,
          .states = {.tokens = end - begin,
                     .source = source < 0 ? nullptr : data<float>(states) + source * stride,
                     .destinations = destinations + begin,
                     .pool = data<float>(states),
                     .slot_stride = stride}};
}

HeadScan head_scan(const Recurrence& recurrence, const SequencePart& head, const Tensor& out) {
  const int64_t key_width = recurrence.states.size(2);
  const int64_t value_width = recurrence.states.size(3);
  const int64_t stride = recurrence.x.size(1);
  const float* row = data<float>(recurrence.x) + head.first_token * stride;
  constexpr int64_t step_floats = sizeof(ScanStep) / sizeof(float);
  return {.states = head.states,
          .key_width = static_cast<int>(key_width),
          .value_width = static_cast<int>(value_width),
          .stride = stride,
          .queries = row,
          .keys = row,
          .values = row,
          .steps = reinterpret_cast<ScanStep*>(scratch<ScanStep>(head.states.tokens * step_floats)),
          .strip = scratch<HeadScan>(key_width * most_strip_columns),
          .out = data<float>(out) + head.first_token * out.size(1) + head.part * value_width,
          .out_stride = out.size(1)};
}

}  // namespace

void add_sequence_parts(const Node& node, Kernel& kernel, const StateParts& parts,
                        std::function<void(const SequencePart&)> work) {
  const Recurrence recurrence = Recurrence::of(node);
  const int64_t tokens = recurrence.x.size(0);
  const int64_t sequences = recurrence.slots.sources.size(0);
  if (tokens == 0) return;
  // Sequences vary fastest, so that a long one among short ones is spread over all tasks.
  kernel.add_loop(parts.count * sequences, parts.cost * tokens / sequences,
                  [=, op = node.op->name, work = std::move(work)](Range items) {
                    for (int64_t item = items.begin; item < items.end; ++item) {
                      SequencePart part = locate(op, recurrence, item % sequences);
                      part.part = item / sequences;
                      part.states.pool += part.part * parts.stride;
                      if (part.states.source != nullptr) part.states.source += part.part * parts.stride;
                      if (part.states.tokens > 0) work(part);
                    }
                  });
}

void add_head_scans(const Node& node, Kernel& kernel, std::function<void(const HeadScan&, const SequencePart&)> work) {
  const Recurrence recurrence = Recurrence::of(node);
  const int64_t values = recurrence.states.size(2) * recurrence.states.size(3);
  add_sequence_parts(node, kernel, {.count = recurrence.states.size(1), .stride = values, .cost = values},
                     [recurrence, out = node.outputs[0], work = std::move(work)](const SequencePart& head) {
                       work(head_scan(recurrence, head, out), head);
                     });
}

float softplus(float x) { return std::max(x, 0.0f) + std::log1p(std::exp(-std::abs(x))); }

float decay_of(float exponent) { return exponent < -50 ? 0 : std::exp(exponent); }

}  // namespace treadle::cpu

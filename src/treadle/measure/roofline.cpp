#include "treadle/measure/roofline.h"

#include <algorithm>
#include <functional>
#include <map>

#include "treadle/base/format.h"

namespace treadle {
namespace {

KernelRow& row_for(std::vector<KernelRow>& rows, const KernelCall& call) {
  for (KernelRow& row : rows) {
    if (row.name == call.name && row.arithmetic == call.arithmetic) return row;
  }
  return rows.emplace_back(KernelRow{.name = call.name, .arithmetic = call.arithmetic});
}

}  // namespace

std::string_view name(Bound bound) { return bound == Bound::memory ? "memory" : "compute"; }

double ops_per_second(const DeviceLimits& limits, std::string_view arithmetic) {
  for (const DeviceLimits::Arithmetic& ceiling : limits.arithmetic) {
    if (ceiling.name == arithmetic && ceiling.ops_per_s > 0) return ceiling.ops_per_s;
  }
  fail(ErrorKind::unsupported, "A kernel does {} arithmetic, but the device has no measured ceiling for it.",
       arithmetic);
}

std::vector<KernelRow> place_on_roofline(std::span<const KernelCall> calls, const DeviceLimits& limits) {
  if (!(limits.bytes_per_s > 0)) fail(ErrorKind::unsupported, "The device has no measured memory bandwidth.");
  std::vector<KernelRow> rows;
  for (const KernelCall& call : calls) {
    KernelRow& row = row_for(rows, call);
    ++row.calls;
    row.cost.bytes += call.cost.bytes;
    row.cost.operations += call.cost.operations;
    row.duration_ms += call.duration_ms;
  }
  for (KernelRow& row : rows) {
    const double memory_ms = 1000 * row.cost.bytes / limits.bytes_per_s;
    const double compute_ms = 1000 * row.cost.operations / ops_per_second(limits, row.arithmetic);
    row.bound = compute_ms > memory_ms ? Bound::compute : Bound::memory;
    row.limit_ms = std::max(memory_ms, compute_ms);
  }
  std::ranges::sort(rows, std::greater(), &KernelRow::duration_ms);
  return rows;
}

const KernelRow* largest_loss(std::span<const KernelRow> rows) {
  const auto largest = std::ranges::max_element(rows, {}, &KernelRow::lost_ms);
  return largest != rows.end() && largest->lost_ms() > 0 ? &*largest : nullptr;
}

std::string dominant_arithmetic(std::span<const KernelRow> rows) {
  std::map<std::string, double> operations;
  for (const KernelRow& row : rows) operations[row.arithmetic] += row.cost.operations;
  const auto most = std::ranges::max_element(operations, {}, [](const auto& entry) { return entry.second; });
  return most == operations.end() ? "" : most->first;
}

}  // namespace treadle

#include "treadle/models/memory_plan.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/models/config.h"

namespace treadle {
namespace {

/// The bytes of one page in every layer; at least 1.
uint64_t page_bytes(const MemoryPlan& plan) {
  return std::max<uint64_t>(cache_bytes(plan.caches, plan.kv_type, page_tokens), 1);
}

uint64_t context_bytes(const MemoryPlan& plan, int64_t context) {
  return (context + page_tokens - 1) / page_tokens * page_bytes(plan);
}

uint64_t work_bytes(const MemoryPlan& plan) { return MemoryPlan::work_bytes + plan.overhead_bytes; }

int64_t longest_context(const MemoryPlan& plan) {
  const uint64_t fixed = plan.weight_bytes + work_bytes(plan);
  const uint64_t pages = plan.free_bytes > fixed ? (plan.free_bytes - fixed) / page_bytes(plan) : 0;
  return static_cast<int64_t>(std::min<uint64_t>(pages, most_positions)) * page_tokens;
}

[[noreturn]] void refuse(const MemoryPlan& plan, int64_t context) {
  std::string advice = plan.quantize == DType::q4_0 ? "a smaller model" : "--quantize q4_0 or a smaller model";
  if (const int64_t longest = longest_context(plan); longest > 0)
    advice = formatted("--context {}, {}", longest, advice);
  if (plan.could_split) advice = "--device auto, which runs a part on the CPU, " + advice;
  const uint64_t cache = context_bytes(plan, context);
  fail(ErrorKind::limit,
       "{} needs {} of memory on {}, which has {} free: {} for weights, {} for a context of {} tokens and {} to work "
       "in. Try {}.",
       plan.model, readable_bytes(plan.weight_bytes + cache + work_bytes(plan)), plan.device,
       readable_bytes(plan.free_bytes), readable_bytes(plan.weight_bytes), readable_bytes(cache), with_commas(context),
       readable_bytes(work_bytes(plan)), advice);
}

}  // namespace

uint64_t MemoryPlan::shortfall(int64_t context) const {
  const uint64_t needed = weight_bytes + work_bytes + overhead_bytes + context_bytes(*this, context);
  return needed - std::min(needed, free_bytes);
}

int64_t MemoryPlan::choose_context(int64_t requested, const Reporter& reporter) const {
  const int64_t limit = trained_length > 0 ? trained_length : most_positions;
  if (requested > limit && !extends) {
    fail(ErrorKind::limit,
         "A context of {} tokens is more than the {} that {} was trained for. Use --context {} or less.", requested,
         limit, model, limit);
  }
  const int64_t longest = longest_context(*this);
  const int64_t least = requested > 0 ? requested : std::min(limit, least_default_context);
  if (longest < least) refuse(*this, least);
  if (requested > limit) {
    reporter.note(
        formatted("{} was trained for {} tokens. Past that, its answers may fall apart.", model, with_commas(limit)));
  }
  if (requested > 0) return requested;
  if (longest < trained_length) {
    reporter.note(formatted("The context is {} tokens, which is what fits in the {} free on {}; the model allows {}.",
                            with_commas(longest), readable_bytes(free_bytes), device, with_commas(limit)));
  }
  return std::min(longest, limit);
}

}  // namespace treadle

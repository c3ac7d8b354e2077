#include "treadle/models/memory_plan.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/models/config.h"

namespace treadle {
namespace {

// The engine sets these aside for a step's tokens, and as much again, with the window, for the prefix cache.
constexpr int64_t pages_beyond_window = 19;

int64_t pages_of(int64_t tokens) { return (tokens + page_tokens - 1) / page_tokens; }

uint64_t context_bytes(const MemoryPlan& plan, int64_t context) {
  int64_t widest = 0;
  for (const CacheSpec& spec : plan.caches) widest = std::max(widest, spec.window);
  const int64_t window_pages = std::min(pages_of(context), 2 * (pages_of(widest) + pages_beyond_window));
  uint64_t bytes = MemoryPlan::state_slots * plan.state_bytes;
  for (const CacheSpec& spec : plan.caches) {
    bytes += (spec.window > 0 ? window_pages : pages_of(context)) * cache_bytes({spec}, plan.kv_type, page_tokens);
  }
  return bytes;
}

uint64_t work_bytes(const MemoryPlan& plan) { return MemoryPlan::work_bytes + plan.overhead_bytes; }

int64_t longest_context(const MemoryPlan& plan) {
  const uint64_t fixed = plan.weight_bytes + work_bytes(plan);
  if (plan.free_bytes < fixed) return 0;
  const auto fits = [&](int64_t pages) { return context_bytes(plan, pages * page_tokens) <= plan.free_bytes - fixed; };
  // Doubling first keeps every product near the free memory, far from an overflow.
  int64_t step = 1;
  while (step <= most_positions / page_tokens && fits(step)) step *= 2;
  int64_t pages = 0;
  for (; step > 0; step /= 2) {
    if (fits(pages + step)) pages += step;
  }
  return pages * page_tokens;
}

[[noreturn]] void refuse(const MemoryPlan& plan, int64_t context) {
  const bool has_four_bits = plan.quantize == DType::q4_0 || plan.quantize == DType::q4_k;
  std::string advice = has_four_bits ? "a smaller model" : "--quantize q4_0 or a smaller model";
  if (const int64_t longest = longest_context(plan); longest > 0)
    advice = formatted("--context {}, {}", longest, advice);
  if (plan.could_split) advice = "--device auto, which runs a part on the CPU (to train: --device cpu), " + advice;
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
  // Without attention any length fits, but the engine's tables are as wide as the context.
  constexpr int64_t unlimited_default = int64_t{1} << 20;
  return std::min(longest, trained_length > 0 ? limit : unlimited_default);
}

}  // namespace treadle

#include "treadle/models/placement.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/architecture.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/models/memory_plan.h"

namespace treadle {
namespace {

/// Unless a context is named, weights leave a device before its context falls below this.
constexpr int64_t least_context_before_split = 4096;

/// A GPU rounds weights and each pool of the cache up to large pages, and holds the kernels and their graphs.
uint64_t overhead_of(const Backend& backend, const MemoryPlan& plan) {
  if (!backend.asynchronous()) return 0;
  return (uint64_t{156} << 20) + plan.caches.size() * (uint64_t{4} << 20) +
         std::min(plan.weight_bytes, plan.free_bytes) / 32;
}

/// Builds the model without its weights, which checks them all, and measures it.
MemoryPlan plan_memory(const std::string& name, const Checkpoint& checkpoint, const Backend& backend,
                       WeightSurvey& survey, const LoadOptions& options) {
  const std::unique_ptr<Model> outline = build_model(checkpoint.config, survey);
  MemoryPlan plan = {
      .model = name,
      .device = std::string(backend.name()),
      .free_bytes = backend.free_memory(),
      .weight_bytes = survey.bytes(),
      .quantize = options.quantize ? std::optional(options.quantize->usual) : std::nullopt,
      .caches = outline->cache_specs(),
      .state_bytes = state_bytes(outline->state_specs()),
      .kv_type = options.kv_type.value_or(survey.any_quantized() || backend.name() == "cuda" ? DType::f16 : DType::f32),
      .trained_length = outline->trained_length(),
      .extends = !find_architecture(checkpoint.config).learned_positions};
  plan.overhead_bytes = overhead_of(backend, plan);
  return plan;
}

/// Refuses a format of the cache that the device or the heads rule out, while no weight has been read.
void check_kv_type(const MemoryPlan& plan) {
  const DType dtype = plan.kv_type;
  if (dtype != DType::f32 && dtype != DType::f16 && dtype != DType::q8_0 && dtype != DType::fp8) {
    fail(ErrorKind::unsupported, "A KV cache is f32, f16, q8_0 or fp8, not {}.", name(dtype));
  }
  if (dtype == DType::fp8 && plan.device == "webgpu") {
    fail(ErrorKind::unsupported, "WebGPU has no fp8 cache. Use --kv-type q8_0, which is as small, or --device cpu.");
  }
  for (const CacheSpec& spec : plan.caches) {
    for (const int64_t width : {spec.key_width, spec.value_width}) {
      if (spec.kv_heads == 0 || width % block_values(dtype) == 0) continue;
      fail(ErrorKind::unsupported,
           "A cache in {} needs heads whose width is a multiple of {}, and those of {} have {}. Use --kv-type f16.",
           name(dtype), block_values(dtype), plan.model, width);
    }
  }
}

/// Moves weights out of `plan` until the rest fits, if it can.
void make_room(MemoryPlan& plan, Placement& placement, const LoadOptions& options) {
  const int64_t usual =
      plan.trained_length > 0 ? std::min(plan.trained_length, least_context_before_split) : least_context_before_split;
  placement.split.move(std::max(plan.shortfall(options.context > 0 ? options.context : usual), options.least_overflow));
  const uint64_t moved = placement.split.moved_bytes();
  if (moved == 0) return;
  if (const uint64_t free = placement.overflow->free_memory(); moved + MemoryPlan::work_bytes > free) {
    fail(ErrorKind::limit,
         "{} has {} of weights. Only {} of them fit on {}, and {} has {} free for the other {}. Try --quantize q4_0 or "
         "a smaller model.",
         plan.model, readable_bytes(plan.weight_bytes), readable_bytes(plan.weight_bytes - moved), plan.device,
         placement.overflow->name(), readable_bytes(free), readable_bytes(moved));
  }
  plan.weight_bytes -= moved;
}

}  // namespace

Placement place_model(const std::string& name, const Checkpoint& checkpoint, const DeviceChoice& device,
                      const LoadOptions& options, uint64_t adapter_bytes) {
  const auto cpu = [&] { return open_device({.device = "cpu", .threads = options.device.threads}).backend; };
  const bool is_free_choice = !device.reason.empty() && device.backend->name() != "cpu";

  WeightSurvey survey(checkpoint, *device.backend, options.quantize);
  MemoryPlan plan = plan_memory(name, checkpoint, *device.backend, survey, options);
  check_kv_type(plan);
  plan.overhead_bytes += adapter_bytes;
  Placement placement = {.backend = device.backend,
                         .overflow = !options.overflow && is_free_choice ? cpu() : options.overflow,
                         .split = survey.parts(),
                         .kv_type = plan.kv_type};
  if (placement.overflow) make_room(plan, placement, options);
  if (is_free_choice && plan.shortfall(options.context > 0 ? options.context : MemoryPlan::least_default_context) > 0) {
    const std::string reason = formatted("the {} free on {} does not hold even the cache and room to work",
                                         readable_bytes(plan.free_bytes), device.backend->description());
    return place_model(name, checkpoint, {.backend = cpu(), .reason = reason}, options, adapter_bytes);
  }
  survey.report(options.reporter);
  plan.could_split = !placement.overflow && device.backend->asynchronous();
  placement.context = plan.choose_context(options.context, options.reporter);

  if (const uint64_t moved = placement.split.moved_bytes(); moved > 0) {
    options.reporter.note(
        formatted("Splitting the model: {} holds attention, the cache and {} of weights; {} holds {}: {}.",
                  device.backend->description(), readable_bytes(plan.weight_bytes), placement.overflow->name(),
                  readable_bytes(moved), placement.split.describe_moved()));
  } else if (!device.reason.empty()) {
    options.reporter.note(formatted("Using {}, because {}.", device.backend->description(), device.reason));
  }
  return placement;
}

}  // namespace treadle

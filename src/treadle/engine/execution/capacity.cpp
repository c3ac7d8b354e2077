#include "treadle/engine/execution/capacity.h"

#include <algorithm>
#include <limits>

#include "treadle/base/format.h"
#include "treadle/text/text_config.h"

namespace treadle {
namespace {

constexpr int64_t most_tokens = std::numeric_limits<int32_t>::max() - 2 * page_tokens;  // slots are i32
constexpr int64_t most_draft_tokens = 64;

constexpr int64_t usual_step_tokens = 512;
// A GPU's products reach their best speed only with thousands of rows, whose values take memory that loading has not
// set aside.
constexpr int64_t long_step_tokens = 2048;
constexpr uint64_t long_step_bytes = uint64_t{2} << 30;

// For an encoder a processor wants a step's values to stay in its caches, and a GPU wants few steps.
constexpr int64_t gpu_encoder_step_tokens = 8192;

/// The bytes of one page or slot over all layers.
struct Footprint {
  explicit Footprint(const LoadedModel& model) : state(state_bytes(model.model->state_specs())) {
    for (const CacheSpec& spec : model.model->cache_specs()) {
      if (spec.kv_heads == 0) continue;
      const int64_t values = page_tokens * spec.kv_heads * (spec.key_width + spec.value_width);
      (spec.window > 0 ? window_page : page) += byte_size(model.kv_type, values);
      window = std::max(window, spec.window);
    }
  }

  uint64_t of(const Capacity& capacity) const {
    return capacity.pages * page + capacity.window_pages * window_page + capacity.state_slots * state;
  }

  uint64_t page = 0;
  uint64_t window_page = 0;
  uint64_t state = 0;
  int64_t window = 0;
};

void check(const LoadedModel& model, const EngineOptions& options) {
  if (!model.model || !model.text || !model.backend || model.context < 1) {
    fail(ErrorKind::invalid_argument, "An engine needs a model with its text configuration, backend and context.");
  }
  if (model.model->generates() == model.text->encoder.has_value()) {
    fail(ErrorKind::invalid_argument, "{} must have an EncoderConfig if and only if it is an encoder.", model.name);
  }
  if (options.step_tokens && *options.step_tokens < 1) {
    fail(ErrorKind::invalid_argument, "step_tokens must be 1 or more, but is {}.", *options.step_tokens);
  }
  if (options.max_sequences < 0) {
    fail(ErrorKind::invalid_argument, "max_sequences must be 0 or more, but is {}.", options.max_sequences);
  }
  if (options.cache_tokens > 0 && options.cache_bytes > 0) {
    fail(ErrorKind::invalid_argument, "Give the size of the cache as cache_tokens or as cache_bytes, not as both.");
  }
  if (options.draft.most_tokens < 1 || options.draft.most_tokens > most_draft_tokens) {
    fail(ErrorKind::invalid_argument, "A draft may have from 1 to {} tokens, not {}.", most_draft_tokens,
         options.draft.most_tokens);
  }
  if (const int64_t tokens = std::max(options.cache_tokens, model.context); tokens > most_tokens) {
    fail(ErrorKind::limit, "A KV cache holds at most {} tokens, not {}.", with_commas(most_tokens),
         with_commas(tokens));
  }
}

bool pads_steps(const LoadedModel& model, const EngineOptions& options) {
  const bool is_watched = options.trace != nullptr || options.observer.on_step || options.observer.keep_layer_outputs;
  return options.pad_steps.value_or(model.backend->name() == "cuda" && !is_watched);
}

/// An encoder keeps no cache. Its pages only lay out one layer's keys for attention, within one step.
Capacity encoder_capacity(const LoadedModel& model, const EngineOptions& options) {
  if (options.cache_tokens > 0 || options.cache_bytes > 0 || options.draft.model) {
    fail(ErrorKind::invalid_argument, "{} is an encoder, which takes no cache size and no draft model.", model.name);
  }
  if (model.adapters.size() > 1) fail(ErrorKind::unsupported, "{} is an encoder, which takes one adapter.", model.name);
  const int64_t usual = model.backend->name() == "cpu" ? usual_step_tokens : gpu_encoder_step_tokens;
  const int64_t tokens = std::min(options.step_tokens.value_or(usual), most_tokens / 8);
  const int64_t pages = std::max(4 * pages_for(tokens), pages_for(model.context));  // each text begins a page
  return {.pages = pages,
          .sequences = options.max_sequences > 0 ? std::min(options.max_sequences, pages) : pages,
          .step_tokens = tokens,
          .whole_sequences = true,
          .pads_steps = pads_steps(model, options)};
}

class Planner {
 public:
  Planner(const LoadedModel& model, const EngineOptions& options)
      : model_(model),
        options_(options),
        footprint_(model),
        context_pages_(pages_for(model.context)),
        short_step_tokens_(
            std::min(options.step_tokens.value_or(std::max(usual_step_tokens, options.max_sequences)), most_tokens)),
        budget_(options.cache_bytes > 0 ? options.cache_bytes : model.backend->free_memory()) {}

  Capacity plan() const {
    const int64_t sequences = std::min(choose_sequences(), short_step_tokens_);
    const Capacity capacity = choose(sequences);
    const uint64_t bytes = footprint_.of(capacity);
    if (options_.cache_bytes > 0 && bytes > budget_) {
      fail(ErrorKind::limit,
           "A context of {} tokens and room for {} sequences need a cache of {}, but it is limited to {}. Raise "
           "--kv-memory, or lower --context or --max-sequences.",
           with_commas(model_.context), sequences, readable_bytes(bytes), readable_bytes(budget_));
    }
    // Loading has already found room for one context, and for the states of one sequence.
    const bool is_planned = capacity.pages == context_pages_ && (capacity.state_slots == 0 || sequences == 1);
    if (const uint64_t free = model_.backend->free_memory(); !is_planned && bytes > free) {
      fail(ErrorKind::limit, "A KV cache of {} tokens needs {}, but {} is free. Ask for fewer or shorter sequences.",
           with_commas(capacity.pages * page_tokens), readable_bytes(bytes), readable_bytes(free));
    }
    return capacity;
  }

 private:
  struct Demand {
    int64_t sequences = 0;
    int64_t step_tokens = 0;
  };

  bool sets_memory_aside() const { return footprint_.window > 0 || footprint_.state > 0; }

  bool is_on_cuda() const { return model_.backend->name() == "cuda"; }

  Capacity lay_out(const Demand& demand) const {
    return options_.cache_bytes > 0 ? fill_budget(demand) : as_asked(demand);
  }

  /// With long steps where they pay and the memory is there.
  Capacity choose(int64_t sequences) const {
    if (!options_.step_tokens && is_on_cuda() && short_step_tokens_ < long_step_tokens) {
      const Capacity longer = lay_out({sequences, long_step_tokens});
      const uint64_t bytes = footprint_.of(longer);
      if (bytes <= budget_ && bytes + long_step_bytes <= model_.backend->free_memory()) return longer;
    }
    return lay_out({sequences, short_step_tokens_});
  }

  int64_t choose_sequences() const {
    if (options_.max_sequences > 0) return options_.max_sequences;
    if (!sets_memory_aside()) return 64;
    int64_t sequences = 8;
    for (; sequences > 1; --sequences) {
      Capacity aside = sized(pages_of_contexts(sequences), {sequences, short_step_tokens_});
      aside.pages = 0;
      const uint64_t bytes = footprint_.of(aside);
      if (2 * bytes <= budget_ && bytes + context_pages_ * footprint_.page <= budget_) break;
    }
    return sequences;
  }

  int64_t pages_of_contexts(int64_t count) const {
    return context_pages_ * std::min(count, pages_for(most_tokens) / context_pages_);
  }

  Capacity as_asked(const Demand& demand) const {
    // Where every layer has a window or a state, a page only stands for its tokens.
    const bool is_free = sets_memory_aside() && footprint_.page == 0 && options_.cache_tokens == 0;
    return sized(std::max(pages_for(options_.cache_tokens), pages_of_contexts(is_free ? demand.sequences : 1)), demand);
  }

  Capacity fill_budget(const Demand& demand) const {
    int64_t low = context_pages_;
    int64_t high = pages_of_contexts(2 * demand.sequences);
    while (low < high) {
      const int64_t middle = (low + high + 1) / 2;
      if (footprint_.of(sized(middle, demand)) <= budget_) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return sized(low, demand);
  }

  /// Beside what the running sequences need, windows and states get room for those that the prefix cache keeps.
  Capacity sized(int64_t pages, const Demand& demand) const {
    const int64_t sequences = demand.sequences;
    Capacity capacity = {.pages = pages,
                         .window = footprint_.window,
                         .sequences = sequences,
                         .step_tokens = demand.step_tokens,
                         .short_step_tokens = short_step_tokens_,
                         .pads_steps = pads_steps(model_, options_),
                         .grows_ahead = is_on_cuda() && options_.cache_bytes > 0};
    const int64_t draft = options_.draft.enabled ? options_.draft.most_tokens : 0;
    if (capacity.window > 0) {
      const int64_t each = pages_for(std::min(capacity.window + draft, model_.context)) + 2;
      capacity.window_pages = std::min(pages, 2 * (sequences * each + pages_for(capacity.step_tokens)));
    }
    if (footprint_.state > 0) {
      capacity.draft_slots = draft == 0 ? 0 : std::max(std::min<int64_t>(draft, 7), sequences);
      capacity.state_slots = 3 * sequences + 4 + capacity.draft_slots;
    }
    return capacity;
  }

  const LoadedModel& model_;
  const EngineOptions& options_;
  Footprint footprint_;
  int64_t context_pages_;
  int64_t short_step_tokens_;
  uint64_t budget_;
};

}  // namespace

Capacity plan_capacity(const LoadedModel& model, const EngineOptions& options) {
  check(model, options);
  return model.model->generates() ? Planner(model, options).plan() : encoder_capacity(model, options);
}

uint64_t capacity_bytes(const LoadedModel& model, const Capacity& capacity) { return Footprint(model).of(capacity); }

}  // namespace treadle

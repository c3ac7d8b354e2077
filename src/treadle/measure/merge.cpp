#include "treadle/measure/merge.h"

#include "treadle/engine/engine.h"
#include "treadle/measure/evaluation.h"

namespace treadle {
namespace {

constexpr int64_t sampled_tokens = 128;

Result sample_text(const LoadedModel& model) {
  constexpr std::string_view prompt = "Tell me about the sea.";
  const GenerateOptions options = {.max_tokens = sampled_tokens, .temperature = 1, .seed = 0, .ignore_eos = true};
  Engine engine(model, {.draft = {.enabled = false}});
  Stream stream = !model.text->tokenizer      ? engine.generate(std::vector<TokenId>{0}, options)
                  : model.text->chat_template ? engine.chat({{"user", std::string(prompt)}}, options)
                                              : engine.generate(prompt, options);
  return stream.wait();
}

}  // namespace

MergeDivergence measure_merge(const std::string& base, const std::string& merged, LoadOptions options) {
  const LoadedModel adapted = load_model(base, options);
  const Result text = sample_text(adapted);
  Window window = text.prompt_tokens;
  window.insert(window.end(), text.tokens.begin(), text.tokens.end());

  options.adapters.clear();
  options.backend = adapted.backend;
  const auto divergence = [&](const std::string& name) {
    const EvaluationOptions scoring = {.score_from = std::ssize(text.prompt_tokens) - 1, .reference = adapted};
    return evaluate(load_model(name, options), std::span(&window, 1), scoring).agreement->kl_divergence;
  };
  return {.merged = divergence(merged), .base = divergence(base), .tokens = std::ssize(text.tokens)};
}

}  // namespace treadle

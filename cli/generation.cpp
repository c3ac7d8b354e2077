#include "generation.h"

#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

void add_logit_bias(GenerateOptions& options, std::string_view value) {
  const size_t equals = value.find('=');
  if (equals == std::string_view::npos) {
    throw UsageError(formatted("--logit-bias must be ID=VALUE, such as 50256=-100, but is \"{}\".", value));
  }
  const auto id = static_cast<TokenId>(parse_integer(value.substr(0, equals), {}, "The ID of --logit-bias"));
  options.logit_bias[id] =
      static_cast<float>(parse_real(value.substr(equals + 1), {-10000, 10000}, "The VALUE of --logit-bias"));
}

/// "31 tokens (20 cached), 54.8/s". A part that took no step has no speed.
std::string describe_part(int64_t tokens, int64_t cached, double speed) {
  return formatted("{} token{}{}{}", tokens, tokens == 1 ? "" : "s",
                   cached > 0 ? formatted(" ({} cached)", cached) : "",
                   speed > 0 ? formatted(", {:.1f}/s", speed) : "");
}

}  // namespace

void declare_generation_flags(Flags& flags, GenerateOptions& options) {
  flags.group("Length");
  flags.integer("--max-tokens", options.max_tokens, {}, "The most tokens to generate (default: to the context's end)");
  flags.add({.name = "--stop",
             .value_name = "TEXT",
             .help = "End before this text; may be repeated",
             .set = [&options](const std::string& value) {
               if (value.empty()) throw UsageError("--stop must not be empty.");
               options.stop.push_back(value);
             }});
  flags.toggle("--ignore-eos", options.ignore_eos, "Go on past the model's stop tokens");

  flags.group("Sampling (defaults come from the checkpoint)");
  flags.real("--temperature", options.temperature, {0, 1000}, "0 is greedy");
  flags.integer("--top-k", options.top_k, {}, "Keep the N likeliest tokens; 0 keeps all");
  flags.real("--top-p", options.top_p, {0, 1}, "Keep the likeliest tokens that add up to X; 1 keeps all");
  flags.real("--min-p", options.min_p, {0, 1}, "Keep tokens at least X times as likely as the best; 0 keeps all");
  flags.real("--repetition-penalty", options.repetition_penalty, {0.001, 1000},
             "Weaken the logits of tokens in the prompt or the answer by this factor; 1 is off");
  flags.real("--frequency-penalty", options.frequency_penalty, {-100, 100},
             "Subtract X from a logit for each use of its token in the answer");
  flags.real("--presence-penalty", options.presence_penalty, {-100, 100},
             "Subtract X from the logit of each token in the answer");
  flags.add({.name = "--logit-bias",
             .value_name = "ID=VALUE",
             .help = "Add to one token's logit; may be repeated",
             .set = [&options](const std::string& value) { add_logit_bias(options, value); }});
  flags.integer("--seed", options.seed, {0, std::numeric_limits<int64_t>::max()},
                "The same seed gives the same answer (default: random)");
}

std::string result_summary(const Result& result, const LoadedModel& model) {
  const int64_t prompt = std::ssize(result.prompt_tokens);
  const int64_t answer = std::ssize(result.tokens);
  const std::string draft = result.draft.proposed == 0 ? ""
                                                       : formatted("; drafts: {} of {} accepted", result.draft.accepted,
                                                                   result.draft.proposed);
  std::string ending;
  if (result.finish_reason == FinishReason::cancelled) ending = "; interrupted";
  if (result.finish_reason == FinishReason::length) {
    const bool full = prompt + answer >= model.context;
    ending = full ? formatted("; the context of {} is full", model.context) : "; ended by --max-tokens";
  }
  return formatted("[prompt: {}; answer: {}{}{}]", describe_part(prompt, result.cached_tokens, prompt_speed(result)),
                   describe_part(answer, 0, decode_speed(result)), draft, ending);
}

}  // namespace treadle::cli

#include "treadle/engine/sampler.h"

#include <cmath>
#include <random>

#include "treadle/base/format.h"

namespace treadle {
namespace {

void require(std::string_view option, float value, bool in_range, std::string_view range) {
  if (!std::isfinite(value) || !in_range) {
    fail(ErrorKind::invalid_argument, "{} must be {}, but is {}.", option, range, value);
  }
}

SamplingSettings resolve(const GenerateOptions& options, const SamplingDefaults& defaults) {
  const SamplingSettings s = {.temperature = options.temperature.value_or(defaults.temperature),
                              .top_k = options.top_k.value_or(defaults.top_k),
                              .top_p = options.top_p.value_or(defaults.top_p),
                              .min_p = options.min_p.value_or(defaults.min_p),
                              .repetition_penalty = options.repetition_penalty.value_or(defaults.repetition_penalty),
                              .frequency_penalty = options.frequency_penalty,
                              .presence_penalty = options.presence_penalty,
                              .seed = options.seed ? *options.seed : std::random_device()()};
  require("temperature", s.temperature, s.temperature >= 0, "0 (greedy) or a finite number above it");
  require("top_k", static_cast<float>(s.top_k), s.top_k >= 0, "0 (all tokens) or more");
  require("top_p", s.top_p, s.top_p >= 0 && s.top_p <= 1, "from 0 to 1");
  require("min_p", s.min_p, s.min_p >= 0 && s.min_p <= 1, "from 0 to 1");
  require("repetition_penalty", s.repetition_penalty, s.repetition_penalty > 0, "a finite number above 0 (1 is none)");
  require("frequency_penalty", s.frequency_penalty, true, "a finite number");
  require("presence_penalty", s.presence_penalty, true, "a finite number");
  return s;
}

}  // namespace

Sampler::Sampler(const Request& request, const SamplingDefaults& defaults, int64_t vocabulary)
    : settings_(resolve(request.options, defaults)) {
  for (const auto& [id, bias] : request.options.logit_bias) {
    if (id < 0 || id >= vocabulary) {
      fail(ErrorKind::invalid_argument, "logit_bias names token {}, but ids go from 0 to {}.", id, vocabulary - 1);
    }
    require(formatted("The logit_bias of token {}", id), bias, true, "a finite number (-100 bans a token)");
    entry(id).bias = bias;
  }
  if (settings_.repetition_penalty != 1) {
    for (const TokenId id : request.prompt) ++entry(id).prompt_count;
  }
}

void Sampler::accept(TokenId id) {
  if (counts_output()) ++entry(id).output_count;
}

bool Sampler::counts_output() const {
  return settings_.repetition_penalty != 1 || settings_.frequency_penalty != 0 || settings_.presence_penalty != 0;
}

Sampler::Entry& Sampler::entry(TokenId id) {
  const auto [place, added] = places_.try_emplace(id, entries_.size());
  if (added) entries_.push_back({.id = id});
  return entries_[place->second];
}

}  // namespace treadle

#include "treadle/server/metrics.h"

#include "treadle/base/format.h"

namespace treadle::server {
namespace {

struct Series {
  std::string_view name;  // that of a counter ends in _total
  std::string_view help;
  int64_t (*value)(const EngineStats&);
};

using Stats = const EngineStats&;

constexpr Series engine_series[] = {
    {"sequences_running", "Sequences in the batch.", [](Stats s) { return s.running; }},
    {"sequences_waiting", "Sequences that wait for a place or for pages.", [](Stats s) { return s.waiting; }},
    {"sequences_capacity", "Sequences that can run at once.", [](Stats s) { return s.capacity_sequences; }},
    {"kv_tokens_capacity", "Tokens that the KV cache holds.", [](Stats s) { return s.capacity_tokens; }},
    {"kv_pages_capacity", "Pages of the KV cache.", [](Stats s) { return s.pages.capacity + s.window_pages.capacity; }},
    {"kv_pages_used", "Pages of running sequences.", [](Stats s) { return s.pages.used + s.window_pages.used; }},
    {"kv_pages_cached", "Pages kept for later prompts.",
     [](Stats s) { return s.pages.cached + s.window_pages.cached; }},
    {"state_slots_used", "Recurrent states of running sequences.", [](Stats s) { return s.state_slots.used; }},
    {"steps_total", "Batches computed.", [](Stats s) { return s.steps; }},
    {"captures_total", "Programs captured for new shapes of batch.", [](Stats s) { return s.captures; }},
    {"prompt_tokens_total", "Prompt tokens, cached or not.", [](Stats s) { return s.prompt_tokens; }},
    {"cached_tokens_total", "Prompt tokens taken from the cache.", [](Stats s) { return s.cached_tokens; }},
    {"generated_tokens_total", "Tokens generated.", [](Stats s) { return s.generated_tokens; }},
    {"preemptions_total", "Times that a sequence gave up its pages.", [](Stats s) { return s.preemptions; }},
    {"draft_tokens_proposed_total", "Tokens drafted.", [](Stats s) { return s.draft.proposed; }},
    {"draft_tokens_accepted_total", "Drafted tokens that were right.", [](Stats s) { return s.draft.accepted; }},
};

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return formatted("# HELP treadle_{0} {1}\n# TYPE treadle_{0} {2}\n", name, help, type);
}

std::string model_label(std::string_view model) {
  std::string label = "model=\"";
  for (const char letter : model) {
    if (letter == '\\' || letter == '"' || letter == '\n') label += '\\';
    label += letter == '\n' ? 'n' : letter;
  }
  return label + '"';
}

}  // namespace

void Metrics::Histogram::add(double milliseconds) {
  const double seconds = milliseconds / 1000;
  for (size_t i = 0; i < bounds.size(); ++i) within[i] += seconds <= bounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view label) const {
  std::string lines;
  for (size_t i = 0; i < bounds.size(); ++i) {
    lines += formatted("treadle_{}_bucket{{{},le=\"{}\"}} {}\n", name, label, bounds[i], within[i]);
  }
  return lines + formatted(
                     "treadle_{0}_bucket{{{1},le=\"+Inf\"}} {2}\ntreadle_{0}_sum{{{1}}} {3}\n"
                     "treadle_{0}_count{{{1}}} {2}\n",
                     name, label, count, sum);
}

void Metrics::time_answer(const std::string& model, const Timing& timing) {
  first_token_[model].add(timing.first_token_ms);
  total_[model].add(timing.total_ms);
  if (timing.between_tokens_ms > 0) between_tokens_[model].add(timing.between_tokens_ms);
}

std::string Metrics::text(Catalog& catalog, int64_t connections) const {
  std::string lines = heading("connections", "gauge", "Open connections.");
  lines += formatted("treadle_connections {}\n", connections);
  lines += heading("requests_total", "counter", "Requests that have ended; 499 is a client that left.");
  for (const auto& [key, count] : requests_) {
    lines += formatted("treadle_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first, key.second, count);
  }

  std::map<std::string, EngineStats> engines;
  for (const ServedModel& model : catalog.models()) {
    if (model.skill() != Skill::predicting) engines[model_label(model.name())] = model.stats();
  }
  for (const Series& series : engine_series) {
    lines += heading(series.name, series.name.ends_with("_total") ? "counter" : "gauge", series.help);
    for (const auto& [label, stats] : engines) {
      lines += formatted("treadle_{}{{{}}} {}\n", series.name, label, series.value(stats));
    }
  }

  const auto add = [&](std::string_view name, std::string_view help, const Histograms& histograms) {
    lines += heading(name, "histogram", help);
    for (const auto& [model, histogram] : histograms) lines += histogram.text(name, model_label(model));
  };
  add("time_to_first_token_seconds", "From a request's arrival to its first token.", first_token_);
  add("time_between_tokens_seconds", "The mean of each request.", between_tokens_);
  add("request_duration_seconds", "From a request's arrival to its last token.", total_);
  return lines;
}

}  // namespace treadle::server

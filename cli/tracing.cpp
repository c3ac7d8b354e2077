#include "tracing.h"

#include <algorithm>

#include "console.h"
#include "output_file.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

std::vector<std::string> step_names() {
  return {"load", "tokenize", "draft", "embed", "layer", "lm_head", "sample", "decode", "accept"};
}

void note_summary(const Trace& events) {
  note(formatted("{:10}{:>10}{:>12}{:>12}", "step", "events", "total ms", "mean ms"));
  for (const std::string& step : step_names()) {
    int64_t count = 0;
    double total_ms = 0;
    for (const TraceEvent& event : events) {
      if (event.step != step) continue;
      ++count;
      total_ms += event.duration_ms;
    }
    if (count > 0) note(formatted("{:10}{:10}{:12.3f}{:12.3f}", step, count, total_ms, total_ms / count));
  }
  const auto tokens_of = [&](std::string_view step) {
    int64_t tokens = 0;
    for (const TraceEvent& event : events) tokens += event.step == step ? event.tokens : 0;
    return tokens;
  };
  if (const int64_t tokens = tokens_of("draft"); tokens > 0) note(formatted("drafted tokens: {}", tokens));
  if (const int64_t tokens = tokens_of("accept"); tokens > 0) note(formatted("accepted tokens: {}", tokens));
}

Json to_json(const TraceEvent& event, double origin_ms) {
  Json result =
      Json::Object{{"step", event.step}, {"duration_ms", event.duration_ms}, {"start_ms", event.start_ms - origin_ms}};
  if (event.pass >= 0) result.set("pass", event.pass);
  if (event.layer >= 0) result.set("layer", event.layer);
  if (event.tokens > 0 || event.step == "draft" || event.step == "accept") result.set("tokens", event.tokens);
  return result;
}

}  // namespace

void Tracing::declare(Flags& flags) {
  flags.group("Tracing");
  flags.add({.kind = Flag::Kind::optional_value,
             .name = "--trace",
             .value_name = "[=STEP,...]",
             .help = "Time the steps, or some: load, tokenize, draft, embed, layer, lm_head, sample, decode, accept",
             .set = [this](const std::string& value) {
               summary_ = true;
               if (value.empty()) return;
               for (const std::string_view step : split_list(value)) {
                 require_choice(step, step_names(), "A step of --trace");
                 steps_.emplace_back(step);
               }
             }});
  flags.output("--trace-output", output_, "Write every traced event to a JSON file");
}

void Tracing::check_output() const { require_writable(output_); }

void Tracing::report() const {
  Trace kept = events_;
  std::erase_if(kept, [&](const TraceEvent& event) {
    return !steps_.empty() && std::ranges::find(steps_, event.step) == steps_.end();
  });
  if (summary_) note_summary(kept);
  if (output_.empty()) return;
  Json::Array list;
  for (const TraceEvent& event : kept) list.push_back(to_json(event, events_.front().start_ms));
  write_file(output_, Json(std::move(list)).dump() + "\n");
}

}  // namespace treadle::cli

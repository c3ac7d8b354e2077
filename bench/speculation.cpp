// The gain of speculation over plain decoding, for each kind of prompt.
//
//   speculation PROMPTS.json MODEL [DRAFT_MODEL] [--quantize FORMAT] [--max-tokens N] [--temperature X] [--only KIND]
//   speculation --verify TOKENS MODEL [--quantize FORMAT]     the time of a step that verifies TOKENS, against one
//   token
//
// A shared machine's speed drifts, so the two engines take turns: the one that has fewer tokens makes the next step.
// On a GPU, where one engine's steps would run into the other's time, they take turns by prompt.
#include <algorithm>
#include <array>
#include <iostream>
#include <map>

#include "treadle/base/format.h"
#include "treadle/engine/engine.h"
#include "treadle/measure/benchmark.h"
#include "treadle/models/load.h"

namespace treadle {
namespace {

constexpr int64_t clients = 16;

struct Totals {
  int64_t tokens = 0;
  std::array<double, 2> duration_ms = {};  // plain, and with drafts
  DraftCounts draft;
};

Engine make_engine(const LoadedModel& model, const DraftOptions& draft) {
  return Engine(model, {.cache_tokens = clients * model.context, .max_sequences = clients, .draft = draft});
}

/// A bias makes the model repeat the last token of its prompt, so that every draft is whole and right.
void time_verification(const LoadedModel& model, int64_t tokens) {
  constexpr int64_t steps = 8;
  constexpr size_t rounds = 11;
  std::array engines = {make_engine(model, {.enabled = false}),
                        make_engine(model, {.most_tokens = tokens - 1, .adaptive = false})};
  std::array<std::vector<double>, 2> step_ms;
  for (size_t round = 0; round < rounds; ++round) {
    for (const size_t side : {0, 1}) {
      const int64_t width = side == 0 ? 1 : tokens;
      const GenerateOptions options = {
          .max_tokens = (steps + 1) * width, .temperature = 0, .logit_bias = {{5, 1e4}}, .ignore_eos = true};
      const Result result = engines[side].generate(std::vector<TokenId>(128, 5), options).wait();
      if (result.draft.accepted != (steps + 1) * (width - 1)) fail(ErrorKind::numeric, "A draft was cut or rejected.");
      step_ms[side].push_back(result.decode_ms / steps);
    }
  }
  const double one_ms = *median(step_ms[0]);
  const double all_ms = *median(step_ms[1]);
  std::cout << formatted("1 token {:.3f} ms, {} tokens {:.3f} ms, ratio {:.2f}\n", one_ms, tokens, all_ms,
                         all_ms / one_ms);
}

class Comparison {
 public:
  Comparison(const LoadedModel& model, const DraftOptions& draft, GenerateOptions options)
      : engines_{make_engine(model, {.enabled = false}), make_engine(model, draft)}, options_(std::move(options)) {}

  /// Runs the prompts at once. It times the steps after the last of them has its first token.
  void run(const std::vector<std::string>& prompts, Totals& totals) {
    std::array<std::vector<Stream>, 2> streams;
    std::array<int64_t, 2> tokens = {};
    for (const size_t side : {0, 1}) {
      for (const std::string& prompt : prompts)
        streams[side].push_back(engines_[side].chat({{"user", prompt}}, options_));
      while (streams[side].back().result().tokens.empty() && engines_[side].step()) {
      }
      tokens[side] = count_tokens(streams[side]);
    }
    totals.tokens -= tokens[0];
    for (std::array<bool, 2> busy = {true, true}; busy[0] || busy[1];) {
      const size_t side = !busy[0] || (busy[1] && tokens[1] < tokens[0] && is_cpu()) ? 1 : 0;
      const double start_ms = now_ms();
      busy[side] = engines_[side].step();
      totals.duration_ms[side] += now_ms() - start_ms;
      tokens[side] = count_tokens(streams[side]);
    }
    totals.tokens += tokens[0];
    for (size_t index = 0; index < prompts.size(); ++index) {
      const Result result = streams[1][index].wait();
      // A GPU's logits depend on the size of the batch.
      if (is_cpu() && result.tokens != streams[0][index].wait().tokens) {
        fail(ErrorKind::numeric, "Drafts changed the answer to: {}", prompts[index]);
      }
      totals.draft.proposed += result.draft.proposed;
      totals.draft.accepted += result.draft.accepted;
    }
  }

 private:
  bool is_cpu() const { return engines_[0].model().backend->name() == "cpu"; }

  static int64_t count_tokens(const std::vector<Stream>& streams) {
    int64_t tokens = 0;
    for (const Stream& stream : streams) tokens += std::ssize(stream.result().tokens);
    return tokens;
  }

  std::array<Engine, 2> engines_;
  GenerateOptions options_;
};

void report(std::string_view kind, const Totals& totals) {
  const auto speed = [&](size_t side) { return 1000 * static_cast<double>(totals.tokens) / totals.duration_ms[side]; };
  std::cout << formatted("{:20}{:8}{:10.1f}{:10.1f}{:8.2f}{:10}{:10}\n", kind, totals.tokens, speed(0), speed(1),
                         speed(1) / speed(0), totals.draft.proposed, totals.draft.accepted)
            << std::flush;
}

void compare(const Json& kinds, Comparison& comparison, const std::string& only) {
  std::cout << formatted("{:20}{:>8}{:>10}{:>10}{:>8}{:>10}{:>10}\n", "kind", "tokens", "plain/s", "drafts/s", "ratio",
                         "proposed", "accepted");
  std::vector<std::string> all;
  for (const auto& [kind, prompts] : kinds.object()) {
    Totals totals;
    for (const Json& prompt : prompts.array()) {
      all.push_back(prompt.string());
      if (kind.find(only) != std::string::npos) comparison.run({prompt.string()}, totals);
    }
    if (totals.tokens > 0) report(kind, totals);
  }
  // The last prompts are those that repeat least, which is the hard case for a full machine.
  const std::string kind = formatted("{} clients", clients);
  if (kind.find(only) == std::string::npos) return;
  Totals totals;
  comparison.run({all.end() - std::min(clients, std::ssize(all)), all.end()}, totals);
  report(kind, totals);
}

void run(const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> flags = {
      {"--quantize", ""}, {"--max-tokens", "96"}, {"--temperature", "0"}, {"--only", ""}, {"--verify", ""}};
  std::vector<std::string> names;
  for (size_t at = 0; at < arguments.size(); ++at) {
    const auto flag = flags.find(arguments[at]);
    if (flag != flags.end() && at + 1 < arguments.size()) {
      flag->second = arguments[++at];
    } else {
      names.push_back(arguments[at]);
    }
  }
  const std::optional<DType> quantize = find_dtype(flags["--quantize"]);
  const bool verifies = !flags["--verify"].empty();
  const bool has_names = verifies ? names.size() == 1 : names.size() == 2 || names.size() == 3;
  if (!has_names || (!quantize && !flags["--quantize"].empty())) {
    fail(ErrorKind::invalid_argument,
         "Usage: speculation PROMPTS.json MODEL [DRAFT_MODEL] [--quantize FORMAT] [--max-tokens N] [--temperature X] "
         "[--only KIND], or speculation --verify TOKENS MODEL");
  }
  const LoadedModel model = load_model(names[verifies ? 0 : 1], {.context = 1024, .quantize = quantize});
  if (verifies) {
    time_verification(model, std::stoll(flags["--verify"]));
    return;
  }
  DraftOptions draft;
  if (names.size() == 3) {
    draft.model = std::make_shared<const LoadedModel>(
        load_model(names[2], {.backend = model.backend, .context = model.context, .quantize = quantize}));
  }
  Comparison comparison(
      model, draft,
      {.max_tokens = std::stoll(flags["--max-tokens"]), .temperature = std::stof(flags["--temperature"]), .seed = 1});
  compare(Json::read(names[0]), comparison, flags["--only"]);
}

}  // namespace
}  // namespace treadle

int main(int count, char** values) {
  try {
    treadle::run({values + 1, values + count});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  return 0;
}

#include "draft_flags.h"

#include "treadle/base/format.h"
#include "treadle/models/load_choices.h"

namespace treadle::cli {

void DraftFlags::declare(Flags& flags) {
  flags.group("Speculation");
  flags.add({.name = "--draft",
             .value_name = "none|lookup|MODEL",
             .help = formatted("Verify guesses from the text so far, or from a smaller model (default: {})", source),
             .set = [this](const std::string& value) {
               if (value.empty()) throw UsageError("--draft must be none, lookup or a model.");
               source = value;
             }});
  flags.integer("--draft-tokens", tokens, {1, 64}, "Always draft N tokens (default: as many as pay)");
}

DraftOptions DraftFlags::options(const ModelFlags& loading, const LoadedModel& target) const {
  DraftOptions options = {.enabled = source != "none", .adaptive = !tokens};
  if (tokens && !options.enabled) throw UsageError("--draft-tokens needs --draft lookup or --draft MODEL.");
  if (tokens) options.most_tokens = *tokens;
  if (source == "none" || source == "lookup") return options;
  options.model = load_draft_model(source, loading.options(), target);
  return options;
}

}  // namespace treadle::cli

#include "treadle/text/chat_template.h"

#include <optional>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/utf8.h"
#include "treadle/text/jinja/evaluator.h"
#include "treadle/text/jinja/parser.h"
#include "treadle/text/jinja/variables.h"

namespace treadle {

struct ChatTemplate::Parts {
  std::string name;
  std::string source;
  Json defaults;
  jinja::Block body;
  std::optional<Error> failure;
};

ChatTemplate::ChatTemplate(std::string_view source, std::string name, Json defaults) {
  if (source.size() > jinja::max_source_bytes) {
    fail(ErrorKind::limit, "{} has {} bytes, but a chat template may have at most {}. Check that it is the right file.",
         name, with_commas(static_cast<int64_t>(source.size())), with_commas(jinja::max_source_bytes));
  }
  const std::string text = clean_text(source, name);
  require_utf8(text, name);
  defaults.object(name + ": the default variables");
  jinja::Block body = jinja::parse(text, name);
  parts_ = std::make_shared<const Parts>(
      Parts{.name = std::move(name), .source = text, .defaults = std::move(defaults), .body = std::move(body)});
}

ChatTemplate::ChatTemplate(const Error& error) : parts_(std::make_shared<const Parts>(Parts{.failure = error})) {}

Prompt ChatTemplate::render(const Json& variables, const jinja::Limits& limits) const {
  if (const std::optional<Error>& failure = parts_->failure) throw Error(*failure);
  const jinja::Budget budget(limits);
  jinja::Evaluator evaluator;
  try {
    return evaluator.render(parts_->body, jinja::template_variables(parts_->defaults, variables)).prompt();
  } catch (const Error& error) {
    if (evaluator.line() == 0) fail(error.kind(), "{}: {}", parts_->name, error.what());
    fail(error.kind(), "{}, line {}: {}", parts_->name, evaluator.line(), error.what());
  }
}

std::string_view ChatTemplate::source() const { return parts_->source; }

}  // namespace treadle

#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "treadle/base/json.h"
#include "treadle/text/prompt.h"

namespace treadle {

struct Message {
  std::string role;
  std::string content;
};

/// A Jinja chat template, rendered as transformers renders it. Copies share the parsed form.
class ChatTemplate {
 public:
  /// `name` begins error messages. `defaults` holds the checkpoint's own variables, such as `bos_token`.
  ChatTemplate(std::string_view source, std::string name, Json defaults = Json::Object{});

  /// `variables` is an object (`messages`, `tools`, `add_generation_prompt`, ...) whose members replace the defaults.
  /// Text that came from it, special-token variables aside, is marked literal in the result.
  Prompt render(const Json& variables) const;
};

}  // namespace treadle

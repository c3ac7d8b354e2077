#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "treadle/base/error.h"
#include "treadle/base/json.h"
#include "treadle/text/jinja/limits.h"
#include "treadle/text/prompt.h"

namespace treadle {

struct Message {
  std::string role;
  std::string content;
};

/// A Jinja chat template, rendered as transformers renders it. Copies share the parsed form, and any thread may use it.
class ChatTemplate {
 public:
  /// `name` begins error messages. `defaults` holds the checkpoint's own variables, such as `bos_token`.
  ChatTemplate(std::string_view source, std::string name, Json defaults = Json::Object{});

  /// Stands in for a template that could not be read: each rendering throws `error`.
  explicit ChatTemplate(const Error& error);

  /// `variables` is an object (`messages`, `tools`, `add_generation_prompt`, ...) whose members replace the defaults.
  /// Text that came from it is marked literal in the result, except for variables named `*_token` and for a message's
  /// role that is a plain word. A template's own `raise_exception` is an error of the kind `invalid_argument`.
  Prompt render(const Json& variables, const jinja::Limits& limits = {}) const;

  /// Empty for a template that could not be read.
  std::string_view source() const;

 private:
  struct Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace treadle

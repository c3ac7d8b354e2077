#pragma once

#include <optional>
#include <string>

#include "treadle/chat/task.h"
#include "treadle/text/reply_format.h"

namespace treadle::chat {

/// Turns conversations into one model's prompts. Clients send shapes that many templates refuse or drop, so it first
/// tries the template on each, and later rewrites only what that template cannot take. Any thread may use it.
class Prompter {
 public:
  /// The model must have a tokenizer.
  Prompter(const TextConfig& text, std::string model);

  Prompt render(const Conversation& conversation) const;
  /// One request for each prompt. For a conversation, `parsers` gets one for each choice.
  std::vector<Request> prepare(const Task& task, std::vector<ReplyParser>& parsers) const;
  const ReplyFormat& format() const { return format_; }

 private:
  struct Abilities {
    bool tools = false;  // in a format that can be parsed
    bool system = false;
    bool lasting_system = false;  // also where the last message is not the user's
    bool late_system = false;
    bool repeated_roles = false;
    bool any_call_id = false;
    bool effort = false;
  };

  ReplyOptions reply_options(const Task& task) const;
  /// The rendering, or "" where the template refuses.
  std::string try_template(const std::string& variables) const;
  std::vector<Turn> adapt(const Conversation& conversation) const;
  Json message_of(const Turn& turn) const;
  Json variables_of(const Conversation& conversation, const std::vector<Turn>& turns) const;

  std::string model_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  ReplyFormat format_;
  Abilities takes_;
};

}  // namespace treadle::chat

#include "answer.h"

#include <utility>

#include "console.h"
#include "treadle/text/chat_variables.h"

namespace treadle::cli {

void Answer::show(const std::vector<ReplyDelta>& deltas) {
  for (const ReplyDelta& delta : deltas) {
    const bool is_reasoning = delta.kind == ReplyDelta::Kind::reasoning;
    if (std::exchange(in_reasoning_, is_reasoning) && !is_reasoning) note("");
    (is_reasoning ? show_prompt : print)(delta.text);
  }
}

void Answer::take(const Piece& piece, bool prints) {
  const std::vector<ReplyDelta> deltas =
      parser_ ? parser_->push(piece.token) : std::vector{ReplyDelta{.text = piece.text}};
  if (prints) show(deltas);
}

Result Answer::finish(bool prints) {
  Result result = stream.wait();
  if (!parser_) return result;
  const std::vector<ReplyDelta> deltas = parser_->finish();
  if (prints) show(deltas);
  if (in_reasoning_) note("");
  result.text = parser_->reply().content;
  return result;
}

void SchemaFlag::declare(Flags& flags) {
  flags.add({.name = "--json-schema",
             .value_name = "FILE",
             .help = "Answer with a JSON value that satisfies this JSON Schema",
             .set = [this](const std::string& value) { path_ = value; }});
}

void SchemaFlag::read() {
  if (path_) schema_ = Json::read(*path_);
}

const ReplyFormat& SchemaFlag::format(const Engine& engine) {
  if (!format_) format_.emplace(*engine.model().text);
  return *format_;
}

Answer SchemaFlag::chat(Engine& engine, const std::vector<Message>& messages, GenerateOptions options) {
  const std::optional<ChatTemplate>& chat_template = engine.model().text->chat_template;
  std::optional<ReplyParser> parser;
  if (schema_ && chat_template) {
    const std::string prompt = chat_template->render(chat_variables(messages)).text;
    const ReplyOptions wanted = {.schema = schema_, .stop = options.stop};
    options.constraint = format(engine).constraint(prompt, wanted);
    parser = format(engine).parser(prompt, wanted);
  }
  return {engine.chat(messages, std::move(options)), std::move(parser)};
}

Answer SchemaFlag::generate(Engine& engine, std::string_view text, GenerateOptions options) {
  if (schema_) options.constraint = format(engine).json_constraint(*schema_);
  return {engine.generate(text, std::move(options)), std::nullopt};
}

}  // namespace treadle::cli

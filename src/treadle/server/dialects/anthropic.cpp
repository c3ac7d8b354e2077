// Anthropic's /v1/messages.
#include "treadle/server/dialects/shared.h"

namespace treadle::server {
namespace {

using Object = Json::Object;

class MessageWriter : public Writer {
 public:
  Json whole(const Answer& answer) override {
    Json::Array content;
    for (const Block& block : answer.choices[0].blocks) content.push_back(block_json(block));
    Object result = message(answer, std::move(content));
    for (auto& member : ending(answer.choices[0])) result.push_back(std::move(member));
    return result;
  }

  void start_choice(const Answer& answer, const Choice& choice) override {
    Object result = message(answer, {});
    for (auto& member : ending(choice)) result.emplace_back(member.first, nullptr);
    write_event("message_start", {{"message", std::move(result)}});
  }

  void open_block(const Answer& /*answer*/, const Choice& choice) override {
    write_event("content_block_start",
                {{"index", choice.blocks.size() - 1}, {"content_block", block_json(choice.blocks.back())}});
  }

  void extend_block(const Answer& /*answer*/, const Choice& choice, std::string_view added) override {
    Object delta;
    switch (choice.blocks.back().kind) {
      case Block::Kind::text: delta = {{"type", "text_delta"}, {"text", added}}; break;
      case Block::Kind::reasoning: delta = {{"type", "thinking_delta"}, {"thinking", added}}; break;
      case Block::Kind::call: delta = {{"type", "input_json_delta"}, {"partial_json", added}}; break;
    }
    write_event("content_block_delta", {{"index", choice.blocks.size() - 1}, {"delta", std::move(delta)}});
  }

  void close_block(const Answer& /*answer*/, const Choice& choice) override {
    write_event("content_block_stop", {{"index", choice.blocks.size() - 1}});
  }

  void finish(const Answer& answer) override {
    write_event("message_delta", {{"delta", ending(answer.choices[0])}, {"usage", usage(answer)}});
    write_event("message_stop", {});
  }

  void fail(const Answer& /*answer*/, const HttpError& error) override {
    write_event("error", {{"error", error_json(Dialect::anthropic, error).at("error")}});
  }

 private:
  static Json block_json(const Block& block) {
    if (block.kind == Block::Kind::text) return Object{{"type", "text"}, {"text", block.text}};
    if (block.kind == Block::Kind::reasoning) {
      return Object{{"type", "thinking"}, {"thinking", block.text}, {"signature", ""}};
    }
    return Object{{"type", "tool_use"},
                  {"id", "toolu_" + block.id},
                  {"name", block.name},
                  {"input", whole_arguments(block).value_or(Object{})}};
  }

  /// Here the input's parts add up to the prompt.
  static Json usage(const Answer& answer) {
    return Object{{"input_tokens", answer.prompt_tokens - answer.cached_tokens},
                  {"cache_read_input_tokens", answer.cached_tokens},
                  {"cache_creation_input_tokens", 0},
                  {"output_tokens", answer.output_tokens}};
  }

  static Object ending(const Choice& choice) {
    if (choice.ending == Ending::stop && choice.stop_string) {
      return {{"stop_reason", "stop_sequence"}, {"stop_sequence", *choice.stop_string}};
    }
    const char* other = choice.ending == Ending::length ? "max_tokens" : "tool_use";
    return {{"stop_reason", choice.ending == Ending::stop ? "end_turn" : other}, {"stop_sequence", nullptr}};
  }

  static Object message(const Answer& answer, Json::Array content) {
    return {{"id", "msg_" + answer.id},      {"type", "message"},     {"role", "assistant"}, {"model", answer.model},
            {"content", std::move(content)}, {"usage", usage(answer)}};
  }
};

/// Tool results are blocks of a user's message here, and turns of their own to a template.
void read_message(Fields& message, std::vector<Turn>& turns) {
  Turn turn = {.role = read_role(message)};
  if (!message.at("content").is_array()) {
    turn.text = message.required_text("content");
    return turns.push_back(std::move(turn));
  }
  bool has_results = false;
  for (Fields& block : message.objects("content")) {
    const std::string type =
        block.required_word("type", {"text", "thinking", "redacted_thinking", "tool_use", "tool_result"});
    if (type == "text") {
      turn.text += (turn.text.empty() ? "" : "\n") + block.required_text("text");
    } else if (type == "thinking") {
      turn.reasoning += block.required_text("thinking");
    } else if (type == "tool_use") {
      turn.calls.push_back({.id = block.required_text("id"),
                            .name = block.required_text("name"),
                            .arguments = read_arguments(block, "input")});
    } else if (type == "tool_result") {
      has_results = true;
      turns.push_back(
          {.role = Turn::Role::tool,
           .text = (block.flag("is_error").value_or(false) ? "Error: " : "") + read_content(block, "content"),
           .call_id = block.required_text("tool_use_id")});
    }
  }
  if (!has_results || !turn.text.empty()) turns.push_back(std::move(turn));
}

void read_tools(Fields& request, Conversation& conversation) {
  for (Fields& tool : request.objects("tools")) {
    tool.word("type", {"custom"});  // the others run on Anthropic's servers, or have schemas that only its models know
    conversation.functions.push_back(read_function(tool, "input_schema"));
  }
  auto choice = request.object("tool_choice");
  if (!choice) return;
  const std::string type = choice->required_word("type", {"auto", "none", "any", "tool"});
  if (type != "auto") {
    conversation.tool_choice = type == "none" ? ToolChoice::none : ToolChoice::required;
  }
  if (type == "tool") conversation.required_function = choice->required_text("name");
  conversation.parallel_calls = !choice->flag("disable_parallel_tool_use").value_or(false);
}

}  // namespace

Translation read_anthropic_message(Fields& request) {
  request.refuse({"mcp_servers", "container"});
  Task task = {.options = read_sampling(request), .streams = request.flag("stream").value_or(false)};
  task.options.max_tokens = request.integer("max_tokens", 0);
  task.options.stop = read_stop(request, "stop_sequences");

  Conversation& conversation = task.conversation.emplace();
  if (std::string system = read_content(request, "system"); !system.empty()) {
    conversation.turns.push_back({.role = Turn::Role::system, .text = std::move(system)});
  }
  std::vector<Fields> messages = request.objects("messages");
  if (messages.empty()) request.reject("messages", "must hold at least one message.");
  for (Fields& message : messages) read_message(message, conversation.turns);
  conversation.continues = conversation.turns.back().role == Turn::Role::assistant;
  read_tools(request, conversation);

  conversation.thinks = false;  // this API's default
  if (auto thinking = request.object("thinking")) {
    conversation.thinks = thinking->required_word("type", {"enabled", "adaptive", "disabled"}) != "disabled";
    conversation.thinking_tokens = thinking->integer("budget_tokens", 0);
  }
  if (auto format = request.object("output_format")) task.schema = read_format(*format);
  if (auto output = request.object("output_config")) {
    if (auto format = output->object("format")) task.schema = read_format(*format);
    read_effort(*output, "effort", conversation);
  }
  read_template_options(request, conversation);
  return {std::move(task), std::make_unique<MessageWriter>()};
}

}  // namespace treadle::server

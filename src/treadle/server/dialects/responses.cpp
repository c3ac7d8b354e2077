// OpenAI's /v1/responses, without stored state.
#include "treadle/server/dialects/shared.h"

namespace treadle::server {
namespace {

using Object = Json::Object;

class ResponseWriter : public Writer {
 public:
  explicit ResponseWriter(const Json& request) {
    const auto repeat = [&](const char* key, const Json& otherwise) {
      settings_.emplace_back(key, request.find(key) != nullptr ? request.at(key) : otherwise);
    };
    for (const char* key : {"instructions", "max_output_tokens", "temperature", "top_p", "reasoning"}) repeat(key, {});
    repeat("tools", Json::Array{});
    repeat("tool_choice", "auto");
    repeat("parallel_tool_calls", true);
    repeat("text", Object{{"format", Object{{"type", "text"}}}});
    repeat("metadata", Object{});
  }

  Json whole(const Answer& answer) override {
    const Choice& choice = answer.choices[0];
    Json::Array output;
    for (const Block& block : choice.blocks) output.push_back(item(block, status_of(choice, block)));
    const bool cut = choice.ending == Ending::length;
    Json result = response(answer, cut ? "incomplete" : "completed");
    result.set("output", std::move(output));
    if (cut) result.set("incomplete_details", Object{{"reason", "max_output_tokens"}});
    result.set("usage", Object{{"input_tokens", answer.prompt_tokens},
                               {"input_tokens_details",
                                Object{{"cached_tokens", answer.cached_tokens}, {"cache_write_tokens", 0}}},
                               {"output_tokens", answer.output_tokens},
                               {"output_tokens_details", Object{{"reasoning_tokens", answer.reasoning_tokens}}},
                               {"total_tokens", answer.prompt_tokens + answer.output_tokens}});
    return result;
  }

  void start_choice(const Answer& answer, const Choice& /*choice*/) override {
    for (const char* type : {"created", "in_progress"}) emit(type, {{"response", response(answer, "in_progress")}});
  }

  void open_block(const Answer& /*answer*/, const Choice& choice) override {
    const Block& block = choice.blocks.back();
    Json opened = item(block, "in_progress");
    if (block.kind != Block::Kind::call) opened.set("content", Json::Array{});
    emit("output_item.added", {{"output_index", choice.blocks.size() - 1}, {"item", std::move(opened)}});
    if (block.kind != Block::Kind::call) emit_inside(choice, "content_part.added", {{"part", part(block)}});
  }

  void extend_block(const Answer& /*answer*/, const Choice& choice, std::string_view added) override {
    emit_inside(choice, text_event(choice.blocks.back()) + ".delta", {{"delta", added}});
  }

  void close_block(const Answer& /*answer*/, const Choice& choice) override {
    const Block& block = choice.blocks.back();
    if (block.kind == Block::Kind::call) {
      emit_inside(choice, text_event(block) + ".done", {{"name", block.name}, {"arguments", block.text}});
    } else {
      emit_inside(choice, text_event(block) + ".done", {{"text", block.text}});
      emit_inside(choice, "content_part.done", {{"part", part(block)}});
    }
    emit("output_item.done",
         {{"output_index", choice.blocks.size() - 1}, {"item", item(block, status_of(choice, block))}});
  }

  void finish(const Answer& answer) override {
    emit(answer.choices[0].ending == Ending::length ? "incomplete" : "completed", {{"response", whole(answer)}});
  }

  void fail(const Answer& answer, const HttpError& error) override {
    if (events_ == 0) start_choice(answer, answer.choices[0]);
    Json failed = response(answer, "failed");
    failed.set("error", Object{{"code", "server_error"}, {"message", error.what()}});
    emit("failed", {{"response", std::move(failed)}});
  }

 private:
  static const char* status_of(const Choice& choice, const Block& block) {
    return choice.ending == Ending::length && &block == &choice.blocks.back() ? "incomplete" : "completed";
  }

  static std::string item_id(const Block& block) {
    if (block.kind == Block::Kind::call) return "fc_" + block.id;
    return (block.kind == Block::Kind::text ? "msg_" : "rs_") + block.id;
  }

  static std::string text_event(const Block& block) {
    if (block.kind == Block::Kind::call) return "function_call_arguments";
    return block.kind == Block::Kind::text ? "output_text" : "reasoning_text";
  }

  static Json part(const Block& block) {
    Json result = Object{{"type", text_event(block)}, {"text", block.text}};
    if (block.kind == Block::Kind::text) result.set("annotations", Json::Array{});
    return result;
  }

  static Json item(const Block& block, const char* status) {
    Json result = Object{{"id", item_id(block)}, {"status", status}};
    if (block.kind == Block::Kind::call) {
      result.set("type", "function_call");
      result.set("call_id", "call_" + block.id);
      result.set("name", block.name);
      result.set("arguments", block.text);
      return result;
    }
    const bool is_text = block.kind == Block::Kind::text;
    result.set("type", is_text ? "message" : "reasoning");
    result.set(is_text ? "role" : "summary", is_text ? Json("assistant") : Json(Json::Array{}));
    result.set("content", Json::Array{part(block)});
    return result;
  }

  Json response(const Answer& answer, const char* status) const {
    Object result = {{"id", "resp_" + answer.id},
                     {"object", "response"},
                     {"created_at", answer.created},
                     {"model", answer.model},
                     {"status", status},
                     {"output", Json::Array{}},
                     {"error", nullptr},
                     {"incomplete_details", nullptr},
                     {"store", false}};
    result.insert(result.end(), settings_.begin(), settings_.end());
    return result;
  }

  void emit(const std::string& type, Object members) {
    members.emplace_back("sequence_number", events_++);
    write_event("response." + type, std::move(members));
  }

  void emit_inside(const Choice& choice, const std::string& type, Object members) {
    members.emplace_back("item_id", item_id(choice.blocks.back()));
    members.emplace_back("output_index", choice.blocks.size() - 1);
    if (choice.blocks.back().kind != Block::Kind::call) members.emplace_back("content_index", 0);
    if (type.starts_with("output_text")) members.emplace_back("logprobs", Json::Array{});
    emit(type, std::move(members));
  }

  Object settings_;  // of the request, which a response repeats
  int64_t events_ = 0;
};

/// Reasoning, text and calls are separate items here, and one turn to a template.
Turn& assistant_turn(std::vector<Turn>& turns) {
  if (turns.empty() || turns.back().role != Turn::Role::assistant) turns.push_back({.role = Turn::Role::assistant});
  return turns.back();
}

void append_line(std::string& text, const std::string& more) { text += text.empty() ? more : "\n" + more; }

void read_item(Fields& item, std::vector<Turn>& turns) {
  const std::string type = item.word("type", {"message", "reasoning", "function_call", "function_call_output",
                                              "custom_tool_call", "custom_tool_call_output", "web_search_call"})
                               .value_or("message");
  if (type == "message") {
    const Turn::Role role = read_role(item);
    if (role != Turn::Role::assistant) turns.push_back({.role = role});
    append_line(role == Turn::Role::assistant ? assistant_turn(turns).text : turns.back().text,
                read_content(item, "content"));
  } else if (type == "reasoning") {
    const std::string content = read_content(item, "content");
    append_line(assistant_turn(turns).reasoning, content.empty() ? read_content(item, "summary") : content);
  } else if (type.ends_with("_output")) {
    turns.push_back(
        {.role = Turn::Role::tool, .text = read_content(item, "output"), .call_id = item.required_text("call_id")});
  } else if (type != "web_search_call") {  // that one holds no results
    Json arguments =
        type == "function_call" ? read_arguments(item, "arguments") : Object{{"input", item.required_text("input")}};
    assistant_turn(turns).calls.push_back(
        {.id = item.required_text("call_id"), .name = item.required_text("name"), .arguments = std::move(arguments)});
  }
}

}  // namespace

Translation read_openai_response(Fields& request) {
  for (const std::string_view key : {"previous_response_id", "conversation", "prompt"}) {
    if (request.find(key) != nullptr) request.reject(key, "needs stored state. Send the whole conversation as input.");
  }
  request.refuse({"background", "top_logprobs"});
  Task task = {.options = read_sampling(request), .streams = request.flag("stream").value_or(false)};
  task.options.max_tokens = request.integer("max_output_tokens", 0);
  if (auto text = request.object("text")) {
    if (auto format = text->object("format")) task.schema = read_format(*format);
  }

  Conversation& conversation = task.conversation.emplace();
  if (auto instructions = request.text("instructions")) {
    conversation.turns.push_back({.role = Turn::Role::system, .text = std::move(*instructions)});
  }
  if (request.at("input").is_string()) {
    conversation.turns.push_back({.text = request.required_text("input")});
  } else {
    for (Fields& item : request.objects("input")) read_item(item, conversation.turns);
  }
  if (conversation.turns.empty()) request.reject("input", "must hold at least one message.");
  for (Fields& tool : request.objects("tools")) {
    if (tool.required_text("type") == "function") conversation.functions.push_back(read_function(tool, "parameters"));
  }
  read_tool_choice(request, conversation);
  if (auto reasoning = request.object("reasoning")) read_effort(*reasoning, "effort", conversation);
  read_template_options(request, conversation);
  return {std::move(task), std::make_unique<ResponseWriter>(request.json())};
}

}  // namespace treadle::server

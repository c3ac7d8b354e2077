#include "treadle/train/data/record.h"

#include <algorithm>
#include <array>
#include <utility>

#include "treadle/base/format.h"

namespace treadle::train {
namespace {

using Object = Json::Object;

const Json* find_any(const Json& object, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const Json* value = object.find(key)) return value;
  }
  return nullptr;
}

const Json& member(const Json& object, std::string_view key, std::string_view what) {
  const Json* value = object.find(key);
  if (value == nullptr) fail(ErrorKind::invalid_data, "{} has no `{}`.", what, key);
  return *value;
}

std::string optional_text(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr ? "" : value->string(formatted("`{}`", key));
}

/// Data sets often keep JSON inside a string.
Json unquoted(const Json& value, std::string_view what) {
  return value.is_string() ? Json::parse(value.string(), what) : value;
}

std::string role_of(const Json& message, const std::string& what) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> roles = {{{"system", "system"},
                                                                                    {"developer", "system"},
                                                                                    {"user", "user"},
                                                                                    {"human", "user"},
                                                                                    {"assistant", "assistant"},
                                                                                    {"gpt", "assistant"},
                                                                                    {"model", "assistant"},
                                                                                    {"function_call", "assistant"},
                                                                                    {"tool", "tool"},
                                                                                    {"observation", "tool"}}};
  const Json* from = message.find("from");
  const std::string& given = (from != nullptr ? *from : member(message, "role", what)).string("the role of " + what);
  for (const auto& [spelling, role] : roles) {
    if (given == spelling) return std::string(role);
  }
  fail(ErrorKind::invalid_data, "{} has the role {}. Use system, user, assistant or tool.", what,
       Json(given.substr(0, 40)).dump());
}

std::string text_of(const Json& content, const std::string& what) {
  if (!content.is_array()) return content.string("the content of " + what);
  std::string text;
  for (const Json& part : content.array()) {
    const Json* piece = part.find("text");
    if (piece == nullptr) fail(ErrorKind::unsupported, "{} has a part that is not text.", what);
    text += piece->string("the text of " + what);
  }
  return text;
}

Json call_of(const Json& call, const std::string& what) {
  const Json* wrapped = call.find("function");
  const Json& function = wrapped != nullptr ? *wrapped : call;
  const std::string& name = member(function, "name", "a tool call of " + what).string("a tool's name in " + what);
  const Json* given = function.find("arguments");
  const bool none = given == nullptr || *given == "";
  const Json arguments = none ? Json(Object{}) : unquoted(*given, "`arguments` in " + what);
  arguments.object("`arguments` in " + what);
  Json result = Object{{"type", "function"}, {"function", Object{{"name", name}, {"arguments", arguments}}}};
  if (const Json* id = call.find("id")) result.set("id", *id);
  return result;
}

Json::Array calls_of(const Json& calls, const std::string& what) {
  if (!calls.is_array()) return {call_of(calls, what)};
  Json::Array result;
  for (const Json& call : calls.array()) result.push_back(call_of(call, what));
  return result;
}

Json message_of(const Json& given, const std::string& what) {
  given.object(what);
  Json message = Object{{"role", role_of(given, what)}, {"content", ""}};
  const Json* content = find_any(given, {"content", "value"});
  const Json* calls = find_any(given, {"tool_calls", "function_call"});
  if (content != nullptr && *find_any(given, {"from", "role"}) == "function_call") {
    calls = std::exchange(content, nullptr);
  }
  const Json::Array made = calls == nullptr ? Json::Array{} : calls_of(unquoted(*calls, "the call in " + what), what);
  if (content == nullptr && made.empty()) fail(ErrorKind::invalid_data, "{} has no `content`.", what);
  if (content != nullptr) message.set("content", text_of(*content, what));
  if (!made.empty()) message.set("tool_calls", made);
  for (const char* key : {"name", "tool_call_id"}) {
    if (const Json* value = given.find(key)) message.set(key, *value);
  }
  const Json* reasoning = find_any(given, {"reasoning_content", "reasoning", "thinking"});
  if (reasoning != nullptr && !reasoning->string("the reasoning of " + what).empty()) {
    message.set("reasoning_content", *reasoning);
    // Harmony's name for it. Beside a call, that template takes the content for the reasoning, and refuses both.
    if (made.empty() || message.at("content") == "") message.set("thinking", *reasoning);
  }
  return message;
}

bool has_weight(const Json& message, const std::string& what) {
  const Json* given = message.find("weight");
  const double weight = given == nullptr ? 1 : given->number("the weight of " + what);
  if (weight != 0 && weight != 1) fail(ErrorKind::unsupported, "the weight of {} must be 0 or 1.", what);
  return weight == 1;
}

void append(Chat& chat, const Json::Array& messages, bool learned) {
  for (const Json& given : messages) {
    const std::string what = formatted("message {}", chat.messages.size() + 1);
    const Json& message = chat.messages.emplace_back(message_of(given, what));
    // No prompt asks for a greeting that opens the chat.
    if (learned && chat.messages.size() > 1 && message.at("role") == "assistant" && has_weight(given, what)) {
      chat.answers.push_back(chat.messages.size() - 1);
    }
  }
}

Json say(const char* role, const Json& content) { return Object{{"role", role}, {"content", content}}; }

Json variables_of(const Json& record, const Json::Array& messages) {
  Json variables = Object{};
  const auto reasons = [](const Json& message) { return message.find("reasoning_content") != nullptr; };
  if (std::ranges::any_of(messages, reasons)) variables.set("enable_thinking", true);
  if (const Json* more = record.find("chat_template_kwargs")) {
    for (const auto& [key, value] : more->object("`chat_template_kwargs`")) variables.set(key, value);
  }
  if (const Json* given = record.find("tools"); given != nullptr && *given != "") {
    const Json listed = unquoted(*given, "`tools`");
    Json::Array tools;
    for (const Json& tool : listed.array("`tools`")) {
      tools.push_back(tool.find("function") != nullptr ? tool : Object{{"type", "function"}, {"function", tool}});
    }
    if (!tools.empty()) variables.set("tools", std::move(tools));
  }
  return variables;
}

Chat chat_of(const Json& record, const Json::Array& context, const Json::Array& learned) {
  Chat chat;
  if (const std::string system = optional_text(record, "system"); !system.empty()) {
    append(chat, {say("system", system)}, false);
  }
  append(chat, context, false);
  append(chat, learned, true);
  if (chat.answers.empty()) fail(ErrorKind::invalid_data, "the chat has no answer of the assistant to learn from.");
  chat.variables = variables_of(record, chat.messages);
  return chat;
}

void require_single_turn(const Json& record, bool has_history) {
  if (!has_history && optional_text(record, "system").empty()) return;
  fail(ErrorKind::unsupported, "`{}` needs a chat template, but the model has none or --raw is set.",
       has_history ? "history" : "system");
}

Record completion_of(const Json& record, bool raw) {
  const Json& prompt = member(record, "prompt", "the record");
  const Json& completion = member(record, "completion", "the record");
  if (prompt.is_array()) return chat_of(record, prompt.array(), completion.array("`completion`, like `prompt`,"));
  Completion pair = {prompt.string("`prompt`"), completion.string("`completion`")};
  if (raw) require_single_turn(record, false);
  if (raw) return pair;
  return chat_of(record, {say("user", prompt)}, {say("assistant", completion)});
}

Record alpaca_of(const Json& record, bool raw) {
  std::string question = record.at("instruction").string("`instruction`");
  if (const std::string input = optional_text(record, "input"); !input.empty()) question += "\n\n" + input;
  const std::string& output = member(record, "output", "the record").string("`output`");
  Json::Array messages;
  if (const Json* history = record.find("history")) {
    for (const Json& pair : history->array("`history`")) {
      if (pair.array("each of `history`").size() != 2) {
        fail(ErrorKind::invalid_data, "each of `history` must be a question and its answer.");
      }
      messages.insert(messages.end(), {say("user", pair.array()[0]), say("assistant", pair.array()[1])});
    }
  }
  if (raw) require_single_turn(record, !messages.empty());
  if (raw) return Completion{question + "\n\n", output};
  messages.insert(messages.end(), {say("user", question), say("assistant", output)});
  return chat_of(record, {}, messages);
}

}  // namespace

Record parse_record(const Json& record, bool raw) {
  const Object& fields = record.object("a record");
  if (const Json* messages = find_any(record, {"messages", "conversations", "conversation"})) {
    return chat_of(record, {}, messages->array("the list of messages"));
  }
  if (record.find("completion") != nullptr) return completion_of(record, raw);
  if (record.find("instruction") != nullptr) return alpaca_of(record, raw);
  if (const Json* text = record.find("text")) return Document{text->string("`text`")};

  Json::Array keys;
  for (const auto& [key, value] : fields) {
    if (!value.is_null()) keys.emplace_back(key);
  }
  fail(ErrorKind::invalid_data,
       "the record has values for {}, but needs `text`, `messages`, `conversations`, `prompt` with `completion`, or "
       "`instruction` with `output`.",
       Json(keys).dump().substr(0, 200));
}

}  // namespace treadle::train

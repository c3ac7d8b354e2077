#include "treadle/chat/prompter.h"

#include <algorithm>
#include <unordered_map>

#include "treadle/base/format.h"

namespace treadle::chat {
namespace {

using Object = Json::Object;
using Role = Turn::Role;

constexpr size_t most_functions = 512;
constexpr size_t most_schema_bytes = 256 << 10;
constexpr std::string_view end_of_prefill = "7c1e5b0e-end-of-prefill";

/// Claude Code opens its system prompt with a line that changes on every request, which would defeat the prefix cache.
void drop_billing_line(std::string& text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return;
  text.erase(0, text.find_first_not_of("\r\n", text.find('\n')));
}

void append_paragraph(std::string& text, const std::string& more) {
  text += text.empty() || more.empty() ? more : "\n\n" + more;
}

Json function_json(const Function& function) {
  const Json no_parameters = Object{{"type", "object"}, {"properties", Object{}}};
  return Object{{"name", function.name},
                {"description", function.description},
                {"parameters", function.parameters.is_null() ? no_parameters : function.parameters}};
}

/// For a template that knows no tools: their list, calls and results as plain text, in the Hermes format.
void spell_out_tools(const std::vector<Function>& functions, std::vector<Turn>& turns) {
  for (Turn& turn : turns) {
    for (const PastCall& call : std::exchange(turn.calls, {})) {
      turn.text += formatted("{}<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
                             turn.text.empty() ? "" : "\n", Json(call.name).dump(), call.arguments.dump());
    }
    if (turn.role == Role::tool) turn = {.text = formatted("<tool_response>\n{}\n</tool_response>", turn.text)};
  }
  if (functions.empty()) return;
  std::string text = "These functions are available:\n<tools>\n";
  for (const Function& function : functions) text += function_json(function).dump() + "\n";
  text +=
      "</tools>\nTo call one, write:\n"
      "<tool_call>\n{\"name\": \"its name\", \"arguments\": {\"a parameter\": \"its value\"}}\n</tool_call>";
  if (turns[0].role != Role::system) turns.insert(turns.begin(), {.role = Role::system});
  append_paragraph(turns[0].text, text);
}

/// Some templates print a result under its function's name, which most dialects leave to the id.
void name_results(std::vector<Turn>& turns) {
  std::unordered_map<std::string, std::string> names;
  for (Turn& turn : turns) {
    for (const PastCall& call : turn.calls) names[call.id] = call.name;
    if (turn.role == Role::tool && turn.name.empty()) turn.name = names[turn.call_id];
  }
}

/// Nine letters and digits, as Mistral's templates demand, and always the same for one id.
std::string short_id(std::string_view id) {
  uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const char byte : id) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return formatted("{:09x}", (hash ^ hash >> 36) & 0xFFFFFFFFF);
}

void cut_at_prefill(Prompt& prompt, const std::string& model) {
  const size_t end = prompt.text.rfind(end_of_prefill);
  if (end == std::string::npos) {
    fail(ErrorKind::unsupported, "The chat template of {} leaves the last message out, so it cannot be continued.",
         model);
  }
  prompt.text.resize(end);
  std::erase_if(prompt.literal, [&](const Prompt::Span& span) { return span.begin >= end; });
  for (Prompt::Span& span : prompt.literal) span.end = std::min(span.end, end);
}

void check_size(const Json& schema, std::string_view what) {
  if (const size_t bytes = schema.dump().size(); bytes > most_schema_bytes) {
    fail(ErrorKind::limit, "The schema of {} has {} bytes, but the limit is {}.", what, bytes, most_schema_bytes);
  }
}

/// For a template with no levels of its own, effort is a length.
std::optional<int64_t> reasoning_tokens_for(const std::optional<std::string>& effort) {
  if (effort == "minimal") return 128;
  if (effort == "low") return 1024;
  if (effort == "medium") return 8192;
  return std::nullopt;
}

}  // namespace

Prompter::Prompter(const TextConfig& text, std::string model)
    : model_(std::move(model)), tokenizer_(text.tokenizer.value()), template_(text.chat_template), format_(text) {
  takes_.tools = format_.tool_format() != ToolFormat::none;
  if (!takes_.tools) format_ = ReplyFormat(text, ToolFormat::hermes);

  const auto shows = [&](std::initializer_list<std::string_view> messages) {
    std::string list;
    for (const std::string_view message : messages) list += formatted("{}{}", list.empty() ? "" : ",", message);
    return try_template(formatted(R"("messages": [{}])", list)).find("MARK") != std::string::npos;
  };
  constexpr std::string_view user = R"({"role": "user", "content": "a"})";
  constexpr std::string_view assistant = R"({"role": "assistant", "content": "b"})";
  constexpr std::string_view system = R"({"role": "system", "content": "MARK"})";
  takes_.system = shows({system, user});
  takes_.lasting_system = shows({system, user, assistant});
  takes_.late_system = shows({user, assistant, system, user});
  takes_.repeated_roles = shows({R"({"role": "user", "content": "MARK"})", user});
  takes_.any_call_id =
      shows({user, R"({"role": "assistant", "content": "", "tool_calls": [{"id": "call_0123456789",
                                       "type": "function", "function": {"name": "f", "arguments": {}}}]})",
             R"({"role": "tool", "name": "f", "tool_call_id": "call_0123456789", "content": "MARK"})"});
  const auto with_effort = [&](std::string_view effort) {
    return try_template(formatted(R"("messages": [{}], "reasoning_effort": "{}")", user, effort));
  };
  takes_.effort = with_effort("low") != with_effort("high");
}

std::string Prompter::try_template(const std::string& variables) const {
  const Json parsed = Json::parse(formatted(R"({{"add_generation_prompt": true, {}}})", variables), "A probe");
  try {
    return template_ ? template_->render(parsed).text : "";
  } catch (const Error&) {
    return "";
  }
}

std::vector<Turn> Prompter::adapt(const Conversation& conversation) const {
  std::vector<Turn> given = conversation.turns;
  for (Turn& turn : given) {
    if (turn.role == Role::system) drop_billing_line(turn.text);
  }
  name_results(given);
  if (!takes_.tools) spell_out_tools(conversation.functions, given);

  std::vector<Turn> turns;
  const bool takes_system = conversation.functions.empty() ? takes_.system : takes_.lasting_system;
  bool opening = true;
  for (Turn& turn : given) {
    opening = opening && turn.role == Role::system;
    // A later system message stays in its place, so that what precedes it stays cached.
    if (turn.role == Role::system && !(opening ? takes_system : takes_.late_system)) turn.role = Role::user;
    const bool repeats = !turns.empty() && turns.back().role == turn.role;
    if (repeats && (opening || (turn.role == Role::user && !takes_.repeated_roles))) {
      append_paragraph(turns.back().text, turn.text);
    } else {
      turns.push_back(std::move(turn));
    }
  }
  return turns;
}

Json Prompter::message_of(const Turn& turn) const {
  constexpr const char* roles[] = {"system", "user", "assistant", "tool"};
  const auto id_of = [&](const std::string& id) { return takes_.any_call_id ? id : short_id(id); };
  Json message = Object{{"role", roles[static_cast<int>(turn.role)]}, {"content", turn.text}};
  if (!turn.name.empty()) message.set("name", turn.name);
  if (turn.role == Role::tool) message.set("tool_call_id", id_of(turn.call_id));
  if (!turn.reasoning.empty()) {
    message.set("reasoning_content", turn.reasoning);
    // Harmony's name for it. Beside a call, that template takes the content for the reasoning, and refuses both.
    if (turn.calls.empty() || turn.text.empty()) message.set("thinking", turn.reasoning);
  }
  Json::Array calls;
  for (const PastCall& call : turn.calls) {
    calls.emplace_back(Object{{"id", id_of(call.id)},
                              {"type", "function"},
                              {"function", Object{{"name", call.name}, {"arguments", call.arguments}}}});
  }
  if (!calls.empty()) message.set("tool_calls", std::move(calls));
  return message;
}

Json Prompter::variables_of(const Conversation& conversation, const std::vector<Turn>& turns) const {
  Json variables;
  if (conversation.thinks) variables.set("enable_thinking", *conversation.thinks);
  if (conversation.effort) variables.set("reasoning_effort", *conversation.effort);
  for (const auto& [key, value] : conversation.template_variables) variables.set(key, value);

  Json::Array messages;
  for (const Turn& turn : turns) messages.push_back(message_of(turn));
  variables.set("messages", std::move(messages));
  variables.set("add_generation_prompt", !conversation.continues);
  if (takes_.tools && !conversation.functions.empty()) {
    Json::Array tools;
    for (const Function& function : conversation.functions) {
      tools.emplace_back(Object{{"type", "function"}, {"function", function_json(function)}});
    }
    variables.set("tools", std::move(tools));
  }
  return variables;
}

Prompt Prompter::render(const Conversation& conversation) const {
  if (!template_) {
    fail(ErrorKind::unsupported,
         "{} has no chat template. Have it continue plain text, with generate or /v1/completions.", model_);
  }
  if (conversation.turns.empty()) {
    fail(ErrorKind::invalid_argument, "The conversation is empty. It needs at least one message.");
  }
  std::vector<Turn> turns = adapt(conversation);
  if (conversation.continues) {
    if (turns.back().role != Role::assistant || !conversation.turns.back().calls.empty()) {
      fail(ErrorKind::invalid_argument, "Only an assistant's message without tool calls can be continued.");
    }
    turns.back().text += end_of_prefill;
  }
  Prompt prompt = template_->render(variables_of(conversation, turns));
  if (conversation.continues) cut_at_prefill(prompt, model_);
  return prompt;
}

ReplyOptions Prompter::reply_options(const Task& task) const {
  if (task.schema) check_size(*task.schema, "the answer");
  if (!task.conversation) return {.schema = task.schema};
  const Conversation& conversation = *task.conversation;
  if (conversation.functions.size() > most_functions) {
    fail(ErrorKind::limit, "The request has {} tools, but the limit is {}.", conversation.functions.size(),
         most_functions);
  }
  for (const Function& function : conversation.functions) check_size(function.parameters, "the tool " + function.name);
  ReplyOptions options = {.tools = {conversation.functions.begin(), conversation.functions.end()},
                          .tool_choice = conversation.tool_choice,
                          .required_tool = conversation.required_function,
                          .parallel_calls = conversation.parallel_calls,
                          .schema = task.schema,
                          .stop = task.options.stop};
  options.continues = conversation.continues;
  if (format_.reasons() && !conversation.continues) {
    options.max_reasoning_tokens = conversation.thinking_tokens;
    if (!conversation.thinking_tokens && !takes_.effort) {
      options.max_reasoning_tokens = reasoning_tokens_for(conversation.effort);
    }
    if (conversation.thinks == false) options.max_reasoning_tokens = 0;  // some templates have no switch
  }
  return options;
}

std::vector<Request> Prompter::prepare(const Task& task, std::vector<ReplyParser>& parsers) const {
  const ReplyOptions reply = reply_options(task);
  GenerateOptions options = task.options;
  if (task.conversation) {
    const Prompt prompt = render(*task.conversation);
    options.constraint = format_.constraint(prompt.text, reply);
    for (int64_t i = 0; i < task.choices; ++i) parsers.push_back(format_.parser(prompt.text, reply));
    return {{.prompt = tokenizer_.encode(prompt, {.add_special = false}),
             .options = options,
             .starts_text = !task.conversation->continues}};
  }
  if (task.schema) options.constraint = format_.json_constraint(*task.schema);
  std::vector<Request> requests;
  for (const Input& input : task.prompts) {
    const auto* text = std::get_if<std::string>(&input);
    requests.push_back({.prompt = text != nullptr ? tokenizer_.encode(*text) : std::get<1>(input),
                        .options = options,
                        .starts_text = text != nullptr && text->empty()});
  }
  return requests;
}

}  // namespace treadle::chat

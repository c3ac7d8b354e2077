#include "treadle/chat/reading.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"

namespace treadle::chat {
namespace {

constexpr size_t most_stop_strings = 64;
constexpr size_t most_stop_bytes = 1024;

std::map<TokenId, float> read_logit_bias(Fields& options) {
  std::map<TokenId, float> biases;
  const Json* given = options.find("logit_bias");
  if (given == nullptr) return biases;
  for (const auto& [key, bias] : given->object("logit_bias")) {
    TokenId id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      options.reject("logit_bias", formatted("has the key \"{}\", which is no token id.", key.substr(0, 60)));
    }
    biases[id] = static_cast<float>(bias.number("logit_bias." + key));
  }
  return biases;
}

Turn read_turn(Fields& message) {
  message.refuse({"images", "audio", "function_call"});
  Turn turn = {.role = read_role(message),
               .text = read_content(message, "content"),
               .call_id = message.text("tool_call_id").value_or(""),
               .name = message.text("tool_name").value_or(message.text("name").value_or(""))};
  for (const std::string_view key : {"reasoning_content", "reasoning", "thinking"}) {
    if (turn.reasoning.empty()) turn.reasoning = message.text(key).value_or("");
  }
  for (Fields& call : message.objects("tool_calls")) {
    Fields function = call.required_object("function");
    turn.calls.push_back({.id = call.text("id").value_or(""),
                          .name = function.required_text("name"),
                          .arguments = read_arguments(function, "arguments")});
  }
  return turn;
}

}  // namespace

Input read_input(const Json& value, const std::string& path) {
  if (!value.is_array()) return value.string(path);
  std::vector<TokenId> ids;
  const std::string each = "Each token id of " + path;
  for (const Json& item : value.array()) {
    const int64_t id = item.integer(each);
    if (id < 0 || id > std::numeric_limits<TokenId>::max()) {
      fail(ErrorKind::invalid_argument, "{} has {}, which is no token id.", path, id);
    }
    ids.push_back(static_cast<TokenId>(id));
  }
  return ids;
}

GenerateOptions read_sampling(Fields& options) {
  options.refuse({"mirostat",
                  "mirostat_mode",
                  "dry_multiplier",
                  "xtc_probability",
                  "dynatemp_range",
                  "top_a",
                  "min_tokens",
                  "use_beam_search",
                  "stop_token_ids",
                  "include_stop_str_in_output",
                  "bad_words",
                  "allowed_token_ids",
                  "truncate_prompt_tokens",
                  "grammar",
                  "json_schema",
                  "guided_json",
                  "guided_regex",
                  "guided_choice",
                  "guided_grammar",
                  "structured_outputs",
                  "chat_template",
                  "lora"});
  for (const std::string_view key : {"typical_p", "tfs_z", "length_penalty"}) options.refuse_unless(key, 1);
  options.refuse_unless("skip_special_tokens", true);

  GenerateOptions result = {.temperature = options.real("temperature"),
                            .top_p = options.real("top_p"),
                            .min_p = options.real("min_p"),
                            .repetition_penalty = options.real("repetition_penalty"),
                            .frequency_penalty = options.real("frequency_penalty").value_or(0),
                            .presence_penalty = options.real("presence_penalty").value_or(0),
                            .logit_bias = read_logit_bias(options),
                            .ignore_eos = options.flag("ignore_eos").value_or(false),
                            .priority = static_cast<int32_t>(options.integer("priority", -100, 100).value_or(0)),
                            .reuse_cache = options.flag("cache_prompt").value_or(true)};
  if (const auto penalty = options.real("repeat_penalty")) result.repetition_penalty = penalty;
  // To other servers, -1 means no top_k and no seed.
  if (const auto top_k = options.integer("top_k", -1))
    result.top_k = static_cast<int32_t>(std::max<int64_t>(*top_k, 0));
  const auto seed = options.integer("seed", std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max());
  if (seed && *seed != -1) result.seed = static_cast<uint64_t>(*seed);
  return result;
}

std::vector<std::string> read_stop(Fields& options, std::string_view key) {
  const Json* given = options.find(key);
  if (given == nullptr) return {};
  const Json::Array alone = {given->is_array() ? Json() : *given};
  std::vector<std::string> strings;
  for (const Json& item : given->is_array() ? given->array() : alone) {
    strings.push_back(item.string("Each of " + options.path(key)));
    if (strings.size() > most_stop_strings || strings.back().empty() || strings.back().size() > most_stop_bytes) {
      options.reject(key, formatted("may hold {} strings, each of 1 to {} bytes.", most_stop_strings, most_stop_bytes));
    }
  }
  return strings;
}

std::vector<Input> read_inputs(Fields& request, std::string_view key) {
  const Json& given = request.at(key);
  if (given == Json::Array{}) request.reject(key, "is an empty list.");
  if (!given.is_array() || given.array()[0].is_number()) return {read_input(given, request.path(key))};
  std::vector<Input> inputs;
  for (const Json& item : given.array()) inputs.push_back(read_input(item, formatted("{}[{}]", key, inputs.size())));
  return inputs;
}

std::string read_content(Fields& message, std::string_view key) {
  const Json* content = message.find(key);
  if (content == nullptr || !content->is_array()) return message.text(key).value_or("");
  std::string text;
  for (Fields& part : message.objects(key)) {
    const std::string type =
        part.required_word("type", {"text", "input_text", "output_text", "reasoning_text", "summary_text", "refusal"});
    if (!text.empty()) text += '\n';
    text += part.required_text(type == "refusal" ? "refusal" : "text");
  }
  return text;
}

Turn::Role read_role(Fields& message) {
  const std::string role = message.required_word("role", {"system", "developer", "user", "assistant", "tool"});
  if (role == "user") return Turn::Role::user;
  if (role == "assistant") return Turn::Role::assistant;
  return role == "tool" ? Turn::Role::tool : Turn::Role::system;
}

Json read_arguments(Fields& call, std::string_view key) {
  const Json* given = call.find(key);
  if (given == nullptr || *given == "") return Json::Object{};
  Json arguments = given->is_string() ? Json::parse(given->string(), call.path(key)) : *given;
  arguments.object(call.path(key));
  return arguments;
}

Function read_function(Fields& function, std::string_view schema_key) {
  Function result = {{.name = function.required_text("name"), .strict = function.flag("strict").value_or(false)},
                     function.text("description").value_or("")};
  if (result.name.empty()) function.reject("name", "is empty.");
  if (const auto schema = function.object(schema_key)) result.parameters = schema->json();
  return result;
}

Conversation read_chat(Fields& request) {
  Conversation conversation;
  for (Fields& message : request.objects("messages")) conversation.turns.push_back(read_turn(message));
  for (Fields& tool : request.objects("tools")) {
    tool.word("type", {"function"});
    Fields function = tool.required_object("function");
    conversation.functions.push_back(read_function(function, "parameters"));
  }
  return conversation;
}

void read_tool_choice(Fields& request, Conversation& conversation) {
  conversation.parallel_calls = request.flag("parallel_tool_calls").value_or(true);
  const Json* given = request.find("tool_choice");
  if (given == nullptr) return;
  if (given->is_object()) {
    Fields choice = request.required_object("tool_choice");
    choice.required_word("type", {"function"});
    conversation.tool_choice = ToolChoice::required;
    conversation.required_function = choice.object("function").value_or(choice).required_text("name");
    return;
  }
  const std::string word = request.required_word("tool_choice", {"auto", "none", "required"});
  if (word == "none") conversation.tool_choice = ToolChoice::none;
  if (word == "required") conversation.tool_choice = ToolChoice::required;
}

void read_effort(Fields& holder, std::string_view key, Conversation& conversation) {
  const auto effort = holder.word(key, {"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (!effort) return;
  if (!conversation.thinks) conversation.thinks = *effort != "none";
  if (*effort != "none") conversation.effort = effort;
}

void read_template_options(Fields& request, Conversation& conversation) {
  if (const auto budget = request.integer("thinking_token_budget", 0)) conversation.thinking_tokens = budget;
  auto variables = request.object("chat_template_kwargs");
  if (!variables) return;
  for (const std::string_view key : {"messages", "tools", "add_generation_prompt"}) {
    if (variables->json().find(key) != nullptr) variables->reject(key, "is set by Treadle. Leave it out.");
  }
  if (const auto thinks = variables->flag("enable_thinking")) conversation.thinks = thinks;
  conversation.template_variables = variables->json().object();
  if (conversation.template_variables.size() > 64) request.reject("chat_template_kwargs", "may have 64 members.");
}

}  // namespace treadle::chat

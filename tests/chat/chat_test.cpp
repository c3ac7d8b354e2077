// From JSON to a task, a prompt and a reply. tests/server takes the same path through the official clients.
#include <gtest/gtest.h>

#include "engine/models.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/chat/assistant.h"
#include "treadle/chat/reading.h"

namespace treadle::chat {
namespace {

using Role = Turn::Role;
using Tokens = std::vector<TokenId>;

Json json(std::string_view text) { return Json::parse(text, "test"); }

template <class Read>
auto reading(std::string_view text, Read read) {
  const Json request = json(text);
  Fields fields(request);
  return read(fields);
}

/// `count` times `item`, with commas between.
std::string repeated(const std::string& item, int count) {
  std::string list = item;
  while (--count > 0) list += "," + item;
  return list;
}

TextConfig text_with(const std::string& source) {
  static const Tokenizer tokenizer = Tokenizer::from_json(Json::read(testing::fixture("replies/tokenizer.json")), {});
  return {.tokenizer = tokenizer,
          .chat_template = ChatTemplate(source, "test"),
          .stop_tokens = tokenizer.encode("<|im_end|>", {.add_special = false})};
}

std::string hermes() { return read_file(testing::fixture("replies/hermes.jinja")); }

/// Each message as `role:content;`, after `guard` has seen it.
std::string rendered(const std::vector<Turn>& turns, const std::string& guard = "", bool continues = false) {
  const Prompter prompter(text_with("{% for m in messages %}" + guard + "{{ m.role }}:{{ m.content }};{% endfor %}"),
                          "model");
  return prompter.render({.turns = turns, .continues = continues}).text;
}

TEST(Fields, TakeBothEndsOfARangeAndNothingBeyond) {
  const auto integer = [](Fields& fields) { return fields.integer("a", 1, 3); };
  const auto real = [](Fields& fields) { return fields.real("a"); };
  EXPECT_EQ(reading(R"({"a": 1})", integer), 1);
  EXPECT_EQ(reading(R"({"a": 3})", integer), 3);
  EXPECT_EQ(reading(R"({"a": null})", integer), std::nullopt);
  EXPECT_ERROR(reading(R"({"a": 4})", integer), "a must be from 1 to 3, but is 4");
  EXPECT_EQ(reading(R"({"a": -1e6})", real), -1e6F);
  EXPECT_ERROR(reading(R"({"a": -1000001})", real), "a is out of range");
}

TEST(Fields, RefuseOnlyWhatIsSwitchedOnAndListWhatWasNotRead) {
  const Json request = json(R"({"a": 0.0, "b": false, "c": "", "d": [], "e": {}, "f": 1.0, "g": "1", "h": null})");
  Fields fields(request, "options");
  fields.refuse({"a", "b", "c", "d", "e"});
  fields.refuse_unless("f", 1);
  EXPECT_EQ(fields.unread(), std::vector<std::string>{"g"});
  EXPECT_ERROR(fields.refuse({"g"}), "options.g is not implemented");
  EXPECT_ERROR(fields.refuse_unless("g", 1), "options.g is not implemented");
  EXPECT_ERROR(fields.refuse_unless("f", "1"), "options.f is not implemented");
  EXPECT_ERROR(fields.word("g", {"x", "y"}), R"(is "1", which is not supported. It may be "x", "y".)");
}

TEST(Reading, TakesOtherServersSpellingsOfSampling) {
  const GenerateOptions off = reading(R"({"top_k": -1, "seed": -1, "repeat_penalty": 1.5})", read_sampling);
  EXPECT_EQ(std::tuple(off.top_k, off.seed.has_value(), off.repetition_penalty), std::tuple(0, false, 1.5F));
  const GenerateOptions on = reading(R"({"top_k": 7, "seed": 0, "logit_bias": {"12": -2}})", read_sampling);
  EXPECT_EQ(std::tuple(on.top_k, on.seed, on.logit_bias.at(12)), std::tuple(7, 0U, -2.0F));
  for (const std::string key : {"12x", "99999999999"}) {
    EXPECT_ERROR(reading(R"({"logit_bias": {")" + key + R"(": 1}})", read_sampling), key, "no token id");
  }
}

TEST(Reading, HoldsIdsStopStringsAndVariablesToTheirLimits) {
  EXPECT_EQ(read_input(json("[0, 2147483647]"), "prompt"), Input(Tokens{0, INT32_MAX}));
  EXPECT_ERROR(read_input(json("[-1]"), "prompt"), "prompt has -1");
  EXPECT_ERROR(read_input(json("[2147483648]"), "prompt"), "no token id");

  const auto stops = [](int count, size_t bytes) {
    return reading(R"({"stop": [)" + repeated('"' + std::string(bytes, 'a') + '"', count) + "]}",
                   [](Fields& fields) { return read_stop(fields, "stop").size(); });
  };
  EXPECT_EQ(stops(64, 1024), 64U);
  EXPECT_ERROR(stops(65, 1), "64 strings");
  EXPECT_ERROR(stops(1, 1025), "1024 bytes");

  const auto variables = [](int count) {
    Json members;
    for (int index = 0; index < count; ++index) members.set(std::to_string(index), index);
    Conversation conversation;
    reading(R"({"chat_template_kwargs": )" + members.dump() + "}",
            [&](Fields& fields) { read_template_options(fields, conversation); });
    return conversation.template_variables.size();
  };
  EXPECT_EQ(variables(64), 64U);
  EXPECT_ERROR(variables(65), "64 members");
}

TEST(Reading, TakesAConversationInEachSpelling) {
  const Conversation read = reading(R"({"messages": [
      {"role": "assistant", "content": [{"type": "text", "text": "a"}, {"type": "refusal", "refusal": "b"}],
       "reasoning": "first", "thinking": "second", "tool_calls": [{"function": {"name": "f", "arguments": ""}}]},
      {"role": "tool", "tool_name": "f", "name": "g"}]})",
                                    read_chat);
  EXPECT_EQ(std::tuple(read.turns[0].text, read.turns[0].reasoning), std::tuple("a\nb", "first"));
  EXPECT_EQ(read.turns[0].calls.at(0).arguments.dump(), "{}");
  EXPECT_EQ(std::tuple(read.turns[1].role, read.turns[1].name), std::tuple(Role::tool, "f"));
  EXPECT_ERROR(reading(R"({"tools": [{"function": {"name": ""}}]})", read_chat), "tools[0].function.name is empty");

  const auto effort = [](const std::string& word, std::optional<bool> thinks) {
    Conversation conversation = {.thinks = thinks};
    reading(R"({"a": ")" + word + "\"}", [&](Fields& fields) { read_effort(fields, "a", conversation); });
    return std::tuple(conversation.thinks.value(), conversation.effort.value_or("-"));
  };
  EXPECT_EQ(effort("none", {}), std::tuple(false, "-"));
  EXPECT_EQ(effort("low", {}), std::tuple(true, "low"));
  EXPECT_EQ(effort("low", false), std::tuple(false, "low"));
}

TEST(Prompter, RewritesOnlyWhatATemplateRefuses) {
  const std::vector<Turn> turns = {{Role::system, "x-anthropic-billing-header: 1\r\n\nA"},
                                   {Role::system, ""},
                                   {Role::system, "B"},
                                   {Role::user, "c"},
                                   {Role::user, "d"},
                                   {Role::assistant, "e"},
                                   {Role::assistant, "f"},
                                   {Role::system, "G"}};
  const auto refusing = [&](const std::string& condition) {
    return rendered(turns, "{% if " + condition + " %}{{ raise_exception('no') }}{% endif %}");
  };
  EXPECT_EQ(refusing("false"), "system:A\n\nB;user:c;user:d;assistant:e;assistant:f;system:G;");
  EXPECT_EQ(refusing("m.role == 'system' and not loop.first"),
            "system:A\n\nB;user:c;user:d;assistant:e;assistant:f;user:G;");
  EXPECT_EQ(refusing("m.role == 'system' or (m.role == 'user' and not loop.first and loop.previtem.role == 'user')"),
            "user:A\n\nB\n\nc\n\nd;assistant:e;assistant:f;user:G;");
}

TEST(Prompter, NamesAResultAfterItsCallAndGivesReasoningBothItsNames) {
  const Prompter prompter(text_with("{% for m in messages %}[{{ m.name }},{{ m.thinking }}]{% endfor %}" + hermes()),
                          "model");
  const PastCall call = {.id = "1", .name = "f", .arguments = Json::Object{}};
  const std::string text = prompter
                               .render({.turns = {{.role = Role::assistant, .reasoning = "a", .calls = {call}},
                                                  {.role = Role::tool, .call_id = "1"},
                                                  {.role = Role::tool, .call_id = "1", .name = "own"},
                                                  {Role::assistant, "text", "b", {call}},
                                                  {Role::assistant, "text", "c"}}})
                               .text;
  EXPECT_TRUE(text.starts_with("[,a][f,][own,][,][,c]")) << text;
}

TEST(Prompter, ContinuesOnlyAnAssistantsTextThatTheTemplateShows) {
  const std::vector<Turn> turns = {{Role::user, "a"}, {Role::assistant, "b"}};
  EXPECT_EQ(rendered(turns, "", true), "user:a;assistant:b");
  EXPECT_ERROR(rendered({turns[0]}, "", true), "Only an assistant's message");
  EXPECT_ERROR(rendered({{.role = Role::assistant, .calls = {{}}}}, "", true), "without tool calls");
  EXPECT_ERROR(rendered({}, "", true), "conversation is empty");
  TextConfig text = text_with("{{ messages[0].content }}");
  EXPECT_ERROR(Prompter(text, "model").render({.turns = turns, .continues = true}), "leaves the last message out");
  text.chat_template.reset();
  EXPECT_ERROR(Prompter(text, "model").render({.turns = turns}), "model has no chat template");
}

TEST(Prompter, HoldsToolsAndSchemasToTheirLimits) {
  const Prompter prompter(text_with(hermes()), "model");
  const auto prepare = [&](int tools, size_t bytes) {
    Task task = {.conversation = Conversation{.turns = {{}}}};
    for (int index = 0; index < tools; ++index) task.conversation->functions.push_back({{"f" + std::to_string(index)}});
    task.conversation->functions[0].parameters = Json::Object{{"title", std::string(bytes - 12, 'a')}};
    std::vector<ReplyParser> parsers;
    return prompter.prepare(task, parsers).size();
  };
  EXPECT_EQ(prepare(512, 256 << 10), 1U);
  EXPECT_ERROR(prepare(513, 12), "513 tools", "512");
  EXPECT_ERROR(prepare(1, (256 << 10) + 1), "the tool f0 has 262145 bytes");
}

/// Its model follows a newline with the script, in which no token repeats.
Assistant reciting(const std::string& script) {
  const TextConfig text = text_with(hermes());
  const Tokens ids = text.tokenizer->encode("\n" + script, {.add_special = false});
  std::vector table(text.tokenizer->size(), std::vector<float>(text.tokenizer->size()));
  for (size_t at = 1; at < ids.size(); ++at) table[ids[at - 1]][ids[at]] = 1;
  return Assistant(Engine(testing::with_text(testing::table_model(table), [&](TextConfig& own) { own = text; })));
}

Task question(const GenerateOptions& options = {}) {
  return {.conversation = Conversation{.turns = {{Role::user, "Hi"}}}, .options = options};
}

TEST(Assistant, GivesReasoningAndContentApartAndReleasesHeldTextWithTheLastPiece) {
  Assistant assistant = reciting("<think>X</think>Q<");
  Answer answer = assistant.start(question({.max_tokens = 5, .stop = {"<!"}, .logprobs = 1}));
  EXPECT_ERROR(answer.result(assistant.engine().model()), "before it has finished");
  std::string pieces;
  while (assistant.engine().step()) {
    while (const auto piece = answer.poll()) {
      pieces += piece->reasoning + "/" + piece->text + " ";
      EXPECT_EQ(piece->to_json().at("logprobs").at("top").array().at(0).array().at(0), Json(piece->token));
    }
  }
  EXPECT_EQ(pieces, "/ X/ / /Q /< ");
  const Json result = answer.result(assistant.engine().model());
  EXPECT_EQ(result.at("reasoning").string() + result.at("text").string(), "XQ<");
  EXPECT_EQ(result.at("finish_reason").string(), "length");
  EXPECT_EQ(result.at("logprobs").array().size(), 5U);
}

TEST(Assistant, ContinuesAPromptWithoutParsingAndNeedsNoTokenizerForIds) {
  const auto result_of = [](Assistant& assistant, const Task& task) {
    Answer answer = assistant.start(task);
    while (assistant.engine().step()) {
    }
    return answer.result(assistant.engine().model());
  };
  Assistant assistant = reciting("<think>X<|im_end|>");
  const Json plain = result_of(assistant, {.prompts = {"\n"}});
  EXPECT_EQ(plain.at("text").string() + plain.at("finish_reason").string(), "<think>Xstop");
  EXPECT_EQ(result_of(assistant, question()).at("reasoning").string(), "X");
  EXPECT_ERROR(assistant.start({.prompts = {"a", "b"}}), "one conversation or one prompt");
  EXPECT_ERROR(assistant.start({.prompts = {"a"}, .choices = 2}), "one conversation or one prompt");

  Assistant bare(Engine(testing::table_model({{0, 1}, {1, 0}})));
  EXPECT_EQ(result_of(bare, {.prompts = {Tokens{0}}, .options = {.max_tokens = 2}}).at("tokens").dump(), "[1,0]");
  EXPECT_ERROR(bare.start(question()), "no tokenizer");
  EXPECT_ERROR(bare.start({.prompts = {Tokens{0}}, .schema = Json(true)}), "no text or schema");
}

}  // namespace
}  // namespace treadle::chat

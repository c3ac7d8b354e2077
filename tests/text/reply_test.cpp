#include <gtest/gtest.h>

#include <algorithm>

#include "support/errors.h"
#include "support/files.h"
#include "text/reply_fixtures.h"
#include "treadle/base/file.h"

namespace treadle::testing {
namespace {

constexpr std::string_view arguments = R"({"code":"02134","days":3,"exact":true,"note":"a \"b\" <c> {d}, é🦙\n\\",)"
                                       R"("where":{"at":[1.5,-2,null],"name":"x:y"}})";

ReplyOptions with_tools(ReplyOptions options = {}) {
  options.tools = {{"forecast", json(R"({"type": "object", "required": ["code", "days"], "properties": {
                      "code": {"$ref": "#/$defs/code"}, "days": {"type": "integer", "minimum": 1, "maximum": 7},
                      "exact": {"type": "boolean"}, "note": {"type": ["string", "null"]}, "where": {"type": "object"}},
                      "$defs": {"code": {"type": "string", "pattern": "^\\d{5}$"}}})")},
                   {"now"}};
  return options;
}

Reply parse(std::string_view format, std::string_view text, const ReplyOptions& options = with_tools(),
            std::string_view prompt = "") {
  return parse_reply(ReplyFormat(reply_config(format)).parser(prompt, options), ids_of(text));
}

std::string describe(const Reply& reply) {
  std::string text = reply.reasoning + "|" + reply.content;
  for (const ToolCall& call : reply.calls)
    text += "|" + call.name + (call.complete ? json(call.arguments).dump() : " cut " + call.arguments);
  return text;
}

/// A conversation's prompt, what the template writes after it for an assistant's message, and what that means.
struct Turn {
  std::string prompt;
  std::string output;
  std::string meaning;
};

Turn render_turn(const TextConfig& text) {
  const ReplyFormat format(text);
  const bool is_single = format.tool_format() == ToolFormat::llama3 || format.tool_format() == ToolFormat::harmony;
  Json::Array calls;
  Json::Array tools;
  for (const Tool& tool : with_tools().tools) {
    const Json given = json(calls.empty() ? arguments : "{}");
    tools.push_back(json(R"({"type": "function", "function": {"name": ")" + tool.name + R"(", "description": "Tells.",
                           "parameters": {"type": "object", "properties": {}}}})"));
    if (is_single && !calls.empty()) continue;
    calls.emplace_back(Json::Object{{"id", "abcdefghi"},
                                    {"type", "function"},
                                    {"function", Json::Object{{"name", tool.name}, {"arguments", given}}}});
  }
  const std::string thought = "I could write <tool_call> here.";
  const Json user = Json::Object{{"role", "user"}, {"content", "Rain?"}};
  const Json assistant = Json::Object{{"role", "assistant"},
                                      {"content", ""},
                                      {"reasoning_content", thought},
                                      {"thinking", thought},
                                      {"tool_calls", calls}};
  const auto render = [&](const Json::Array& messages) {
    return text.chat_template
        ->render(Json::Object{{"messages", messages},
                              {"tools", tools},
                              {"enable_thinking", true},
                              {"bos_token", ""},
                              {"eos_token", "</s>"},
                              {"add_generation_prompt", messages.size() == 1}})
        .text;
  };
  Turn turn = {.prompt = render({user})};
  turn.output = render({user, assistant}).substr(turn.prompt.size());
  for (const char* stop :
       {"<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "</s>", "<turn|>", "<|tool_response>", "<|call|>"})
    turn.output = turn.output.substr(0, turn.output.find(stop));
  turn.meaning =
      (format.reasons() ? thought : "") + "||forecast" + std::string(arguments) + (is_single ? "" : "|now{}");
  return turn;
}

/// A tokenizer without control tokens whose ids, in order, spell the text cut at random places.
std::pair<Tokenizer, std::vector<TokenId>> random_split(std::string_view text, std::mt19937& random) {
  Json vocabulary = Json::Object{};
  std::vector<TokenId> ids;
  while (!text.empty()) {
    size_t size = std::min<size_t>(1 + random() % 24, text.size());
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    if (vocabulary.find(text.substr(0, size)) == nullptr)
      vocabulary.set(text.substr(0, size), vocabulary.object().size());
    ids.push_back(static_cast<TokenId>(vocabulary.at(text.substr(0, size)).integer()));
    text.remove_prefix(size);
  }
  const Json model = Json::Object{{"vocab", vocabulary}, {"merges", Json::Array{}}};
  return {Tokenizer::from_json(Json::Object{{"model", model}, {"decoder", json(R"({"type": "Fuse"})")}}, {}), ids};
}

class EachFormat : public ::testing::TestWithParam<const char*> {
 protected:
  const TextConfig text = reply_config(GetParam());
  const ReplyFormat format{text};
  const Turn turn = render_turn(text);
};

INSTANTIATE_TEST_SUITE_P(Replies, EachFormat,
                         ::testing::Values("hermes", "qwen_xml", "llama3", "mistral_list", "mistral", "gemma4",
                                           "harmony"),
                         [](const auto& info) { return info.param; });

TEST_P(EachFormat, ReadsWhatItsTemplateWritesHoweverItIsSplit) {
  EXPECT_EQ(name(format.tool_format()), GetParam());
  EXPECT_EQ(describe(parse_reply(format.parser(turn.prompt, with_tools()), ids_of(turn.output))), turn.meaning);
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const auto [tokenizer, ids] = random_split(turn.output, random);
    const ReplyFormat plain({.tokenizer = tokenizer, .chat_template = text.chat_template});
    EXPECT_EQ(describe(parse_reply(plain.parser(turn.prompt, with_tools()), ids)), turn.meaning);
  }
}

TEST_P(EachFormat, ArgumentsStreamAndACutCallIsIncomplete) {
  const std::string cut = turn.output.substr(0, turn.output.find("<c>"));
  const Reply reply = parse_reply(format.parser(turn.prompt, with_tools()), ids_of(cut));
  ASSERT_EQ(reply.calls.size(), 1U);
  EXPECT_FALSE(reply.calls[0].complete);
  ReplyParser parser = format.parser(turn.prompt, with_tools());
  for (const TokenId id : ids_of(turn.output.substr(0, turn.output.find("134")))) parser.push(id);
  EXPECT_TRUE(parser.reply().calls.at(0).arguments.ends_with("\"02"));
}

TEST_P(EachFormat, DamagedOutputIsNeverAnError) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 100; ++trial) {
    std::vector<TokenId> ids = ids_of(turn.output);
    for (int change = 0; change < 4; ++change) {
      const TokenId any = static_cast<TokenId>(random() % marker_tokenizer().size());
      ids[random() % ids.size()] = change % 2 == 0 ? any : ids[random() % ids.size()];
    }
    parse_reply(format.parser(turn.prompt, with_tools()), ids);  // which checks the deltas
  }
}

TEST_P(EachFormat, ARequiredCallIsWhatTheTemplateWritesAndNothingElse) {
  std::string output = turn.output;
  for (size_t at = 0; (at = output.find(R"(, "id": "abcdefghi")")) != std::string::npos;) output.erase(at, 19);
  const auto required = format.constraint(turn.prompt, with_tools({.tool_choice = ToolChoice::required}));
  EXPECT_TRUE(allows(*required, ids_of(output))) << output;
  EXPECT_FALSE(allows(*format.constraint(turn.prompt, with_tools({.required_tool = "now"})), ids_of(output)));

  const std::string wrong = std::string(output).replace(output.find("02134"), 5, "0213");
  EXPECT_FALSE(allows(*required, ids_of(wrong)));
  ReplyOptions strict = with_tools();
  EXPECT_EQ(format.constraint(turn.prompt, strict), nullptr);
  strict.tools[0].strict = true;
  EXPECT_TRUE(allows(*format.constraint(turn.prompt, strict), ids_of(output)));
  EXPECT_FALSE(allows(*format.constraint(turn.prompt, strict), ids_of(wrong)));
}

TEST_P(EachFormat, RandomOutputUnderARequiredCallParsesAsOne) {
  const ReplyOptions options = with_tools({.required_tool = "forecast", .max_reasoning_tokens = 6});
  const auto constraint = format.constraint(turn.prompt, options);
  std::mt19937 random(3);
  int finished = 0;
  for (int trial = 0; trial < 30; ++trial) {
    const auto ids = random_output(*constraint, random, 400);
    if (!ids) continue;
    ++finished;
    const Reply reply = parse_reply(format.parser(turn.prompt, options), *ids);
    ASSERT_TRUE(reply.content.empty() && reply.calls.size() == 1 && reply.calls[0].complete) << describe(reply);
    const Json given = json(reply.calls[0].arguments);
    EXPECT_EQ(given.at("code").string().size(), 5U);
    EXPECT_TRUE(given.at("days").integer() >= 1 && given.at("days").integer() <= 7);
  }
  EXPECT_GT(finished, 15);
}

TEST_P(EachFormat, ASchemaBindsOnlyTheAnswer) {
  const ReplyOptions options = {.schema = json(R"({"enum": [[1], "a"]})"), .max_reasoning_tokens = 5};
  const auto constraint = format.constraint(turn.prompt, options);
  std::mt19937 random(4);
  bool reasoned = false;
  for (int trial = 0; trial < 60; ++trial) {
    const Reply reply =
        parse_reply(format.parser(turn.prompt, options), random_output(*constraint, random, 200).value());
    EXPECT_TRUE(json(reply.content) == json("[1]") || json(reply.content) == Json("a"));
    reasoned |= !reply.reasoning.empty();
  }
  EXPECT_EQ(reasoned, format.reasons());
}

TEST(Replies, PublishedTemplatesAreDetectedAndRead) {
  const auto folder = shared_data("templates");
  if (!folder) GTEST_SKIP() << "no published templates";
  const auto load = [&](const std::string& file) {
    TextConfig text = reply_config("hermes");
    text.chat_template = ChatTemplate(read_file(*folder / (file + ".jinja")), file);
    return text;
  };
  for (const auto& [file, expected] :
       std::vector<std::pair<std::string, std::string>>{{"Qwen-Qwen2.5-7B-Instruct", "hermes"},
                                                        {"Qwen-Qwen3-0.6B", "hermes"},
                                                        {"ibm-granite-granite-4.0", "hermes"},
                                                        {"Qwen3-Coder", "qwen_xml"},
                                                        {"Qwen3.5-4B", "qwen_xml"},
                                                        {"NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "hermes"},
                                                        {"meta-llama-Llama-3.1-8B-Instruct", "llama3"},
                                                        {"mistralai-Mistral-Nemo-Instruct-2407", "mistral_list"},
                                                        {"google-gemma-4-31B-it", "gemma4"},
                                                        {"openai-gpt-oss-120b", "harmony"}}) {
    const TextConfig text = load(file);
    const ReplyFormat format(text);
    ASSERT_EQ(name(format.tool_format()), expected) << file;
    const Turn turn = render_turn(text);
    EXPECT_EQ(describe(parse_reply(format.parser(turn.prompt, with_tools()), ids_of(turn.output))), turn.meaning)
        << file;
  }
  for (const char* file : {"google-gemma-2-2b-it", "deepseek-ai-DeepSeek-V3.1", "LFM2.5-Instruct"})
    EXPECT_EQ(ReplyFormat(load(file)).tool_format(), ToolFormat::none) << file;
}

TEST(Replies, PlainTextPassesUnchanged) {
  for (const char* text :
       {" Hi <think> a < b <tool_call>? </tool_call>\n", "\n<thi", "{\"name\": \"Ann\"} ", "<tool_c"}) {
    EXPECT_EQ(describe(parse("hermes", text)), std::string("|") + text);
    EXPECT_EQ(describe(parse("llama3", text)), std::string("|") + text);
  }
  const std::string call = R"(<tool_call>{"name": "now"}</tool_call>)";
  EXPECT_EQ(parse("hermes", call, {}).content, call);
  EXPECT_EQ(parse("hermes", call, with_tools({.tool_choice = ToolChoice::none})).content, call);
}

TEST(Replies, TextCannotImitateAControlToken) {
  const std::string text = "[TOOL_CALLS]now[ARGS]{}";
  const Reply reply = parse_reply(ReplyFormat(reply_config("mistral")).parser("", with_tools()), byte_ids_of(text));
  EXPECT_EQ(describe(reply), "|" + text);
}

TEST(Replies, ThePromptSaysWhereTheReplyStarts) {
  EXPECT_EQ(describe(parse("hermes", "a\n</think>\n\nb", {}, "<think>\n")), "a|b");
  EXPECT_EQ(describe(parse("hermes", "<think>a</think>", {}, "<think>\n\n</think>\n\n")), "|<think>a</think>");
  EXPECT_EQ(describe(parse("hermes", "<think>cut </thi")), "cut </thi|");
  EXPECT_EQ(describe(parse("harmony", " and on<|end|>", {.continues = true})), "| and on");
}

TEST(Replies, CallsAreReadAsModelsReallyWriteThem) {
  EXPECT_EQ(describe(parse("hermes", R"(So.
<tool_call>{"arguments": {"a": "}"}, "name": "f"}</tool_call> Done.)")),
            R"(|So.
 Done.|f{"a":"}"})");
  EXPECT_EQ(describe(parse("hermes", R"(<tool_call>{"name": "f", "arguments": "{\"a\": 1}"})")), R"(||f{"a":1})");
  EXPECT_EQ(describe(parse("hermes", R"(<tool_call>{"name": "f", "arguments": {"a": 1}</tool_call>)")),
            R"(||f{"a":1})");
  EXPECT_EQ(describe(parse("llama3", R"(<|python_tag|>{"type": "function", "name": "now"}; {"name": "now"})")),
            "||now{}|now{}");
  EXPECT_EQ(describe(parse("mistral", "[TOOL_CALLS]now[CALL_ID]abcdefghi[ARGS]{}")), "||now{}");
  EXPECT_EQ(describe(parse("harmony",
                           "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant to=functions.now"
                           "<|channel|>commentary json<|message|>{}<|call|>")),
            "|Wait.|now{}");
}

TEST(Replies, XmlParametersTakeTheirTypesFromTheSchema) {
  EXPECT_EQ(describe(parse("qwen_xml",
                           "<tool_call>\n<function=forecast>\n<parameter=code>\n12134\n</parameter>\n"
                           "<parameter=exact>True</parameter><parameter=note>\n 7\n\n</parameter>\n"
                           "<parameter=days>\n7\n</parameter>\n<parameter=new>\n02134\n</parameter>\n"
                           "</function>\n</tool_call>")),
            R"(||forecast{"code":"12134","exact":true,"note":" 7\n","days":7,"new":"02134"})");
}

TEST(Replies, AStopStringIsLeftOut) {
  EXPECT_EQ(parse("hermes", "The quick brown fox", {.stop = {"own fox"}}).content, "The quick br");
}

TEST(Replies, ReasoningIsClosedAtItsLimit) {
  const ReplyFormat format(reply_config("hermes"));
  const auto state = format.constraint("", {.max_reasoning_tokens = 3})->start();
  ReplyParser parser = format.parser("");
  for (const TokenId id : ids_of("<think>~~~</think>~~~~~")) {
    const bool is_forced = id == ids_of("</think>")[0];
    EXPECT_EQ(allowed_tokens(*state).size() == 1, is_forced);
    state->accept(id);
    parser.push(id);
  }
  EXPECT_TRUE(state->may_end());
  EXPECT_EQ(parser.reasoning_tokens(), 5);
}

TEST(Replies, CallsCanBeForbiddenOrLimitedToOne) {
  const ReplyFormat format(reply_config("hermes"));
  const std::string call = "<tool_call>\n{\"name\": \"now\", \"arguments\": {\"any\": 1}}\n</tool_call>";
  const auto none = format.constraint("", with_tools({.tool_choice = ToolChoice::none}));
  EXPECT_TRUE(allows(*none, ids_of("a <tool")));
  EXPECT_FALSE(allows(*none, byte_ids_of("a " + call)));
  const auto one = format.constraint("", with_tools({.parallel_calls = false}));
  EXPECT_TRUE(allows(*one, ids_of("Now.\n" + call)));
  EXPECT_FALSE(allows(*one, ids_of(call + "\n" + call)));
}

TEST(Replies, OptionsThatCannotBeHonouredAreErrors) {
  const TextConfig bare = {.tokenizer = marker_tokenizer()};
  EXPECT_ERROR(ReplyFormat(bare).parser("", with_tools()), "no format for tool calls");
  const ReplyFormat format(bare, ToolFormat::hermes);
  EXPECT_ERROR(format.constraint("", with_tools({.required_tool = "then"})), "then is not among");
  EXPECT_ERROR(format.constraint("", {.tool_choice = ToolChoice::required}), "no tools");
  EXPECT_ERROR(format.constraint("", {.tools = {{"a"}, {"a"}}}), "Two tools are named a");
  EXPECT_ERROR(format.constraint("", {.tools = {{"a b"}}}), "no space");
  EXPECT_ERROR(format.constraint("", {.tools = {{"f", json(R"({"required": 1})"), true}}}), "tool f: #/required");
  EXPECT_ERROR(ReplyFormat(TextConfig{}), "no tokenizer");
}

}  // namespace
}  // namespace treadle::testing

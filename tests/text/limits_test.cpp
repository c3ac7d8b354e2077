// The stated limits of templates, tokenizers, schemas and tool calls, at them and one past them.
#include "support/errors.h"
#include "support/text.h"
#include "text/reply_fixtures.h"
#include "treadle/text/grammar/budget.h"

namespace treadle::testing {
namespace {

std::string render(const std::string& source, const jinja::Limits& limits = {},
                   const Json& variables = Json::Object{}) {
  return ChatTemplate(source, "chat.jinja").render(variables, limits).text;
}

TEST(TemplateBoundaries, SourceNamesAndRanges) {
  EXPECT_EQ(render(std::string(512 << 10, 'a')).size(), 512 << 10);
  EXPECT_ERROR(render(std::string((512 << 10) + 1, 'a')), "at most 524,288");
  EXPECT_EQ(render("{{ " + std::string(128, 'a') + " is defined }}"), "False");
  EXPECT_ERROR(render("{{ " + std::string(129, 'a') + " }}"), "longer than 128 bytes");
  EXPECT_EQ(render("{{ range(100000) | length }}"), "100000");
  EXPECT_ERROR(render("{{ range(100001) | length }}"), "at most 100,000 items");
  EXPECT_EQ(render("{{ ('a' * 100) | length }}", {.text_bytes = 100}), "100");
  EXPECT_ERROR(render("{{ ('a' * 101) | length }}", {.text_bytes = 100}), "longer than 100 B");
}

TEST(TemplateBoundaries, Nesting) {
  const auto chain = [](size_t terms) { return render("{{ 1" + repeated("+1", terms - 1) + " }}"); };
  EXPECT_EQ(chain(256), "256");
  EXPECT_ERROR(chain(257), "256 levels");
  const auto blocks = [](size_t levels) {  // the template itself is the first
    return render(repeated("{% if 1 %}", levels - 1) + "x" + repeated("{% endif %}", levels - 1));
  };
  EXPECT_EQ(blocks(256), "x");
  EXPECT_ERROR(blocks(257), "256 levels");
  const auto built = [](int levels) {
    return render("{% set n = namespace(v=0) %}{% for i in range(" + std::to_string(levels) +
                  ") %}{% set n.v = [n.v] %}{% endfor %}{{ n.v | length }}");
  };
  EXPECT_EQ(built(256), "1");
  EXPECT_ERROR(built(257), "256 levels");
  const auto given = [](int levels) {
    Json value;
    for (int i = 0; i < levels; ++i) value = Json::Array(1, value);
    return render("{{ v | length }}", {}, Json::Object{{"v", value}});
  };
  EXPECT_EQ(given(256), "1");
  EXPECT_ERROR(given(257), "256 levels");
}

Tokenizer tokenizer_with(const std::string& vocabulary, const std::string& normalizers = "") {
  return Tokenizer::from_json(json(R"({"model": {"merges": [], "vocab": {)" + vocabulary +
                                   R"(}}, "normalizer": {"type": "Sequence", "normalizers": [)" + normalizers + "]}}"),
                              {});
}

std::string lengthen(size_t times) {
  return R"({"type": "Replace", "pattern": {"String": "a"}, "content": ")" + std::string(times, 'a') + R"("})";
}

TEST(TokenizerBoundaries, TokensAndIds) {
  const auto spelled = [](size_t bytes) {
    const Json model = Json::Object{{"merges", Json::Array{}}, {"vocab", Json::Object{{std::string(bytes, 'a'), 0}}}};
    return Tokenizer::from_json(Json::Object{{"model", model}, {"decoder", json(R"({"type": "Fuse"})")}}, {});
  };
  EXPECT_EQ(spelled(4096).piece(0).size(), 4096);
  EXPECT_ERROR(spelled(4097), "4097 bytes, but the limit is 4096");
  EXPECT_EQ(tokenizer_with(R"("a": 65537)").size(), 65'538);
  EXPECT_ERROR(tokenizer_with(R"("a": 65538)"), "far outside");
}

TEST(TokenizerBoundaries, Normalizers) {
  const auto tokens = [](const std::string& steps) { return tokenizer_with(R"("a": 0)", steps).encode("a").size(); };
  EXPECT_EQ(tokens(repeated(R"({"type": "NFC"},)", 31) + lengthen(64)), 64);
  EXPECT_ERROR(tokens(repeated(R"({"type": "NFC"},)", 32) + lengthen(1)), "33 normalizers, but the limit is 32");
  EXPECT_ERROR(tokens(lengthen(65)), "inserts 65 bytes, but the limit is 64");
  const std::string longest = lengthen(64) + "," + lengthen(13) + "," + lengthen(5);
  EXPECT_EQ(tokens(longest), 64 + 4096);
  EXPECT_ERROR(tokens(longest + R"(,{"type": "Prepend", "prepend": "a"})"), "more than 64 times as long");
}

bool takes(const Json& schema, std::string_view value) {
  static const ReplyFormat format(reply_config("hermes"));
  return allows(*format.json_constraint(schema), byte_ids_of(value));
}

TEST(SchemaBoundaries, SizeDepthAndSteps) {
  const auto of_size = [](size_t bytes) { return Json::Object{{"title", std::string(bytes - 12, 'x')}}; };
  EXPECT_TRUE(takes(of_size(1 << 20), "1"));
  EXPECT_ERROR(takes(of_size((1 << 20) + 1), "1"), "1,048,577 bytes", "at most 1,048,576");

  const auto under = [](int alternatives) {
    Json schema = Json::Object{{"const", 1}};
    for (int i = 0; i < alternatives; ++i) schema = Json::Object{{"anyOf", Json::Array(1, schema)}};
    return schema;
  };
  EXPECT_TRUE(takes(under(64), "1"));
  EXPECT_ERROR(takes(under(65), "1"), "more than 64 references and alternatives");

  const auto grouped = [](size_t groups) {
    return Json::Object{{"pattern", std::string(groups, '(') + "a" + std::string(groups, ')')}};
  };
  EXPECT_TRUE(takes(grouped(64), R"("a")"));
  EXPECT_ERROR(takes(grouped(65), R"("a")"), "more than 64 deep");

  grammar::Budget budget;
  budget.spend(2'000'000);
  EXPECT_ERROR(budget.spend(1), "more than 2,000,000 steps");
}

Reply read_reply(std::string_view format, const std::string& text, const std::string& tool = "f") {
  return parse_reply(ReplyFormat(reply_config(format)).parser("", {.tools = {{tool}}}), ids_of(text));
}

TEST(CallBoundaries, Nesting) {
  const std::string rows[][3] = {
      {"hermes", R"(<tool_call>{"name": "f", "arguments": {"a": )", "}}</tool_call>"},
      {"llama3", R"({"name": "f", "parameters": {"a": )", "}}"},
      {"mistral_list", R"([TOOL_CALLS][{"name": "f", "arguments": {"a": )", "}}]"},
      {"mistral", R"([TOOL_CALLS]f[ARGS]{"a": )", "}"},
      {"qwen_xml", "<tool_call><function=f><parameter=a>", "</parameter></function></tool_call>"},
      {"gemma4", "<|tool_call>call:f{a:", "}<tool_call|>"},
      {"harmony", R"(<|channel|>commentary to=functions.f<|message|>{"a": )", "}"},
  };
  for (const auto& [format, before, after] : rows) {
    EXPECT_TRUE(read_reply(format, before + nested_lists(127) + after).calls.at(0).complete) << format;
    EXPECT_FALSE(read_reply(format, before + nested_lists(128) + after).calls.at(0).complete) << format;
  }
}

TEST(CallBoundaries, NamesAndHeaders) {
  EXPECT_EQ(read_reply("hermes", "hi", std::string(128, 'f')).content, "hi");
  EXPECT_ERROR(read_reply("hermes", "hi", std::string(129, 'f')), "1 to 128 bytes");

  const auto named = [](size_t bytes) {
    return "<tool_call><function=" + std::string(bytes - 11, 'f') + "></function>";
  };
  EXPECT_EQ(read_reply("qwen_xml", named(256)).calls.at(0).name, std::string(245, 'f'));
  EXPECT_EQ(read_reply("qwen_xml", named(257)).content, named(257));

  const auto headed = [](size_t bytes) { return std::string(bytes, 'h') + "<|message|>hi"; };
  constexpr size_t marker = 13;  // with the two bytes that set a control token apart
  EXPECT_EQ(read_reply("harmony", headed(400 - marker)).content, "hi");
  EXPECT_EQ(read_reply("harmony", headed(401 - marker)).content, std::string(401 - marker, 'h') + "hi");
}

}  // namespace
}  // namespace treadle::testing

#include "treadle/text/chat_template.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <sstream>

#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/base/utf8.h"

namespace treadle {
namespace {

Json json(std::string_view text) { return Json::parse(text, "test"); }

/// What transformers passes, and so what the recordings were made with.
Json recorded_defaults() { return json(R"({"tools": null, "documents": null, "add_generation_prompt": false})"); }

Prompt render(std::string_view source, const Json& variables = Json::Object{}, const jinja::Limits& limits = {}) {
  return ChatTemplate(source, "chat.jinja", recorded_defaults()).render(variables, limits);
}

using testing::repeated;

/// The text with each literal span between « and ».
std::string marked(const Prompt& prompt) {
  std::string text = prompt.text;
  for (auto span = prompt.literal.rbegin(); span != prompt.literal.rend(); ++span) {
    text.insert(span->end, "»").insert(span->begin, "«");
  }
  return text;
}

/// FNV-1a, as tests/fixtures/templates/make.py computes it.
std::string digest(std::string_view text) {
  uint64_t state = 0xCBF29CE484222325;
  for (const unsigned char byte : text) state = (state ^ byte) * 0x100000001B3;
  return (std::ostringstream() << std::hex << state).str();
}

class RecordedTemplates : public ::testing::Test {
 protected:
  /// Also stops the clock where it stood for the recording.
  static Json load(std::string_view name) {
    Json recorded = Json::read(testing::fixture("templates") / name);
    setenv("SOURCE_DATE_EPOCH", recorded.at("epoch").dump().c_str(), 1);
    return recorded;
  }

  void TearDown() override { unsetenv("SOURCE_DATE_EPOCH"); }
};

TEST_F(RecordedTemplates, LanguageAgreesWithTransformers) {
  const Json recorded = load("language.json");
  for (const auto& [topic, cases] : recorded.at("topics").object()) {
    for (const Json& pair : cases.array()) {
      const std::string& source = pair.array()[0].string();
      const Json& expected = pair.array()[1];
      SCOPED_TRACE(topic + ": " + source);
      if (expected.is_null()) {
        EXPECT_ERROR(render(source, recorded.at("variables")), "chat.jinja, line 1: ");
      } else {
        EXPECT_EQ(render(source, recorded.at("variables")).text, expected.string());
      }
    }
  }
}

TEST_F(RecordedTemplates, PublishedOnesAgreeWithTransformers) {
  const auto folder = testing::shared_data("templates");
  if (!folder) GTEST_SKIP() << "the published templates are not in ../shared/data";
  const Json recorded = load("published.json");
  const Json::Object& settings = recorded.at("settings").object();
  for (const auto& [file, conversations] : recorded.at("digests").object()) {
    const ChatTemplate chat(read_file(*folder / file), file, recorded_defaults());
    for (const auto& [conversation, digests] : conversations.object()) {
      for (size_t i = 0; i < settings.size(); ++i) {
        SCOPED_TRACE(::testing::Message() << file << ", " << conversation << ", " << settings[i].first);
        Json variables = settings[i].second;
        variables.set("messages", recorded.at("conversations").at(conversation));
        if (const Json& expected = digests.array()[i]; expected.is_null()) {
          EXPECT_ERROR(chat.render(variables), file, ", line ");
        } else {
          EXPECT_EQ(digest(chat.render(variables).text), expected.string());
        }
      }
    }
  }
}

TEST_F(RecordedTemplates, DamagedOnesGiveValidTextOrAnError) {
  const Json recorded = load("language.json");
  std::mt19937 random(1);
  int rendered = 0;
  for (const auto& [topic, cases] : recorded.at("topics").object()) {
    for (const Json& pair : cases.array()) {
      for (int round = 0; round < 4; ++round) {
        std::string source = pair.array()[0].string();
        const std::string piece = source.substr(random() % source.size(), random() % 8);
        source.replace(random() % source.size(), random() % 3, piece);
        std::string text;
        try {
          text = render(source, recorded.at("variables"), {.steps = 100'000}).text;
          ++rendered;
        } catch (const Error& error) {
          text = error.what();
          EXPECT_TRUE(text.starts_with("chat.jinja")) << source;
        }
        EXPECT_NO_THROW(require_utf8(text, "the result")) << source;
      }
    }
  }
  EXPECT_GT(rendered, 50);
}

TEST_F(RecordedTemplates, AMalformedEpochIsAnError) {
  setenv("SOURCE_DATE_EPOCH", "yesterday", 1);
  EXPECT_ERROR(render("{{ strftime_now('%Y') }}"), "SOURCE_DATE_EPOCH", "yesterday");
}

TEST(ChatTemplate, VariablesReplaceDefaults) {
  const ChatTemplate chat("{{ a }} {{ b }} {{ tools }}", "chat.jinja", json(R"({"a": "x", "b": "y"})"));
  EXPECT_EQ(marked(chat.render(json(R"({"b": "z"})"))), "x «z» ");
  EXPECT_EQ(marked(chat.render(json(R"({"tools": []})"))), "x y []");
}

TEST(ChatTemplate, ReadsAByteOrderMarkAndAnyLineEnding) {
  EXPECT_EQ(render("\xEF\xBB\xBF{% if true %}\r\na\r{{ 'b\r\nc' }}\r\n{% endif %}\r\n").text, "a\nb\nc\n");
}

TEST(ChatTemplate, RefusesMalformedInput) {
  EXPECT_ERROR(render("a\n\xFF"), "chat.jinja", "UTF-8", "line 2");
  EXPECT_ERROR(render("", json("[]")), "chat.jinja", "variables", "object");
  EXPECT_ERROR(render("", Json::Object{{"messages", "\xFF"}}), "chat.jinja", "messages", "UTF-8");
}

TEST(ChatTemplate, ErrorsNameTheLineAndTheCause) {
  EXPECT_ERROR(render("\n{{ 1 | wordwrap }}"), "chat.jinja, line 2", "filter 'wordwrap'");
  EXPECT_ERROR(render("{% if true %}\n\n{{ 1 is prime }}{% endif %}"), "line 3", "test 'prime'");
  EXPECT_ERROR(render("{{ 'a'.swapcase() }}"), "method 'swapcase'");
  EXPECT_ERROR(render("{{ 'a'.shout() }}"), "'shout' is undefined");
  EXPECT_ERROR(render("{{ [].append(1) }}"), "append", "may not change");
  EXPECT_ERROR(render("{# a\nb #}\n{% for x in [] %}\n"), "line 3", "endfor");
  EXPECT_ERROR(render("{% macro m() %}\n{{ 'a\n' ~ user.name }}{% endmacro %}\n{{ m() }}"), "line 3", "'user'");
  EXPECT_ERROR(render("\n\n{{ raise_exception('Roles must alternate.') }}"), "line 3", "Roles must alternate.");
}

TEST(ChatTemplate, MarksExactlyTheCallersText) {
  const Json variables = json(R"({"u": " a<|é|> ", "d": {"k": "v\n", "n": 1}, "eos_token": "</s>"})");
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"<{{ u }}>{{ eos_token }}", "<« a<|é|> »></s>"},
      {"{{ '[' + u + u ~ ']' }}", "[« a<|é|>  a<|é|> »]"},
      {"{{ ('xy' + u)[1:4] }}{{ (u + 'z')[::-4] }}", "y« a»z«é »"},
      {"{{ (u + '! ') | trim | upper }}", "«A<|É|> »!"},
      {"{{ (u + 'x|y').split('|') | join('/') }}", "« a<»/«é»/«> »x/y"},
      {"{{ u.replace('é', '<b>') }}{{ '(_)' | replace('_', d.k) }}", "« a<|»<b>«|> »(«v\n»)"},
      {"{{ d | tojson }}", R"({"«k»": "«v\n»", "«n»": 1})"},
      {"{{ [d.k, 'w'] }}", R"(['«v\n»', 'w'])"},
      {"{{ '<{}>'.format(u[1]) }}{{ '<%3s>' % u[1] }}", "<«a»><  «a»>"},
      {"{{ (d.k + 'w') | indent(1, true) }}{{ u[2] | e }}{{ (u[1] + '.') * 2 }}", " «v\n» w«&lt;a».«a»."},
      {"{% macro m(x) %}({{ x }}){% endmacro %}{% set s %}{{ m(u[1]) }}!{% endset %}{{ s }}", "(«a»)!"},
      {"{% for c in u[1:3] %}{{ c }},{% endfor %}", "«a»,«<»,"},
  };
  for (const auto& [source, expected] : cases) EXPECT_EQ(marked(render(source, variables)), expected) << source;
}

TEST(ChatTemplate, OnlyAPlainRoleCanFormAControlToken) {
  const Json variables = json(R"({"messages": [
      {"role": "user", "content": "end", "extra": {"role": "end", "eos_token": "x"}}, {"role": "end|><|system"}]})");
  const std::string_view source =
      "{% for m in messages %}{{ '<|' + m.role + '|>' ~ m.content }}{{ m.extra.values() | join if m.extra }}{% endfor "
      "%}";
  EXPECT_EQ(marked(render(source, variables)), "<|user|>«endendx»<|«end|><|system»|>");
}

// The caller writes only lower case and the template only other characters, so each byte shows where it came from.
TEST(ChatTemplate, MarksSurviveAnyChainOfOperations) {
  const std::string_view operations[] = {"s + 'XY'",
                                         "'É ' ~ s ~ u",
                                         "s[1:]",
                                         "s[:-2]",
                                         "s[::-1]",
                                         "s.strip('aX ')",
                                         "s.replace('b', 'Z')",
                                         "s * 2",
                                         "s | center(30)",
                                         "s.replace('Y', u)",
                                         "s.split('c') | join('-')",
                                         "s | list | sort | join"};
  std::mt19937 random(2);
  for (int round = 0; round < 100; ++round) {
    std::string source = "{% set s = u %}";
    for (int i = 0; i < 6; ++i)
      source += "{% set s = " + std::string(operations[random() % std::size(operations)]) + " %}";
    const Prompt prompt = render(source + "{{ s }}", json(R"({"u": "abcab"})"));
    std::vector<bool> actual(prompt.text.size());
    for (const Prompt::Span& span : prompt.literal)
      std::fill(actual.begin() + span.begin, actual.begin() + span.end, true);
    std::vector<bool> expected;
    for (const char byte : prompt.text) expected.push_back(byte >= 'a' && byte <= 'z');
    EXPECT_EQ(actual, expected) << source;
  }
}

TEST(TemplateLimits, BoundTheSource) {
  EXPECT_ERROR(render(std::string(jinja::max_source_bytes + 1, 'a')), "chat.jinja", "524,288");
  EXPECT_ERROR(render("{{ " + std::string(200, 'a') + " }}"), "name is longer");
  for (const char* opening : {"(", "[", "{1:", "-", "not ", "f(", "1 if 1 else "}) {
    const std::string closing = opening[0] == '{' ? "}" : ")";
    EXPECT_ERROR(render("{{ " + repeated(opening, 2000) + "1" + repeated(closing, 2000) + " }}"), "256 levels");
  }
  for (const char* link : {"+1", "|abs", ".a", "[0]", "()", " or 1", " if 1"}) {
    EXPECT_ERROR(render("{{ 1" + repeated(link, 2000) + " }}"), "256 levels");
  }
  EXPECT_ERROR(render(repeated("{% if 1 %}", 2000)), "256 levels");
}

TEST(TemplateLimits, RefuseHugeValuesAtOnce) {
  EXPECT_ERROR(render("{{ range(10**9) }}"), "100,000");
  EXPECT_ERROR(render("{{ [1] * 10**9 }}"), "memory");
  EXPECT_ERROR(render("{{ '%999999999d' % 1 }}"), "larger than");
  for (const char* value : {"'a' * 10**9", "'abcd' * 2**62", "'a' | center(10**18)", "[1] | tojson(indent=10**9)"}) {
    EXPECT_ERROR(render("{{ " + std::string(value) + " }}"), "longer than");
  }
  for (const char* value : {"2**63", "2**62 * 2", "2**62 + 2**62", "(-2)**63 // -1", "-((-2)**63)", "1e30 | int"}) {
    EXPECT_ERROR(render("{{ " + std::string(value) + " }}"), "64 bits");
  }
}

std::string iterated(const std::string& start, const std::string& next, int count, const std::string& end = "") {
  return "{% set n = namespace(v=" + start + ") %}{% for i in range(" + std::to_string(count) +
         ") %}{% set n.v = " + next + " %}{% endfor %}" + end;
}

TEST(TemplateLimits, BoundGrowthAndWork) {
  const auto run = [](const std::string& source) {
    return render(source, Json::Object{}, {.steps = 200'000, .memory_bytes = 1 << 20, .text_bytes = 1 << 16});
  };
  EXPECT_ERROR(run(iterated("'a'", "n.v + n.v", 99)), "longer than");
  EXPECT_ERROR(run(iterated("[1]", "n.v + n.v", 99)), "memory");
  EXPECT_ERROR(run(iterated("[]", "n.v + ['a' * 9999]", 200)), "memory");
  EXPECT_ERROR(run("{% for i in range(999) %}{{ 'a' * 99 }}{% endfor %}"), "output is longer");
  EXPECT_ERROR(run("{% set r = range(999) %}{% for i in r %}{% for j in r %}{% endfor %}{% endfor %}"),
               "200,000 steps");
  EXPECT_ERROR(run(iterated("[1]", "[n.v, n.v]", 99, "{{ n.v }}")), "longer than");
  EXPECT_ERROR(run(iterated("[1], w=[1]", "[n.v, n.v] %}{% set n.w = [n.w, n.w]", 99, "{{ n.v == n.w }}")), "steps");
  EXPECT_EQ(run(iterated("''", "'a' * 9999", 100, "freed")).text, "freed");
}

TEST(TemplateLimits, BoundNestingAndRecursion) {
  for (const char* next : {"[n.v]", "{1: n.v}", "n.v | select", "[n.v].count"}) {
    EXPECT_ERROR(render(iterated("[]", next, 999)), "256 levels");
  }
  Json deep;
  for (int i = 0; i < 300; ++i) deep = Json::Array{deep};
  EXPECT_ERROR(render("", Json::Object{{"deep", deep}}), "deep is nested");
  EXPECT_ERROR(render("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}"), "1000 levels");
  EXPECT_EQ(render(iterated("0", "namespace(next=n.v, root=n)", 20'000, "freed")).text, "freed");
  EXPECT_ERROR(render(iterated("0", "n", 1, "{{ n }}")), "cannot be printed");
}

TEST(TemplateLimits, RefuseWhatOutlivesItsBlock) {
  EXPECT_ERROR(render(iterated("0", "loop", 2, "{{ n.v.last }}")), "has ended");
  EXPECT_ERROR(render(iterated("0", "0 %}{% macro m() %}{{ i }}{% endmacro %}{% set n.v = m", 2, "{{ n.v() }}")),
               "has ended");
}

TEST(TemplateLimits, AllowGatheringALongConversationInOneString) {
  const Json message = Json::Object{{"role", "user"}, {"content", std::string(2000, 'a')}};
  const Prompt prompt = render(
      "{% set n = namespace(all='') %}{% for m in messages %}{% set n.all = n.all + m.role + m.content %}{% endfor %}"
      "{{ n.all }}",
      Json::Object{{"messages", Json::Array(2000, message)}}, {.steps = jinja::Limits{}.steps / 50});
  EXPECT_EQ(prompt.text.size(), 2000U * 2004);
  EXPECT_EQ(prompt.literal.size(), 2000U);
}

}  // namespace
}  // namespace treadle

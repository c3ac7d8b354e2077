#include <gtest/gtest.h>

#include <algorithm>

#include "support/errors.h"
#include "support/files.h"
#include "text/reply_fixtures.h"
#include "treadle/base/utf8.h"
#include "treadle/text/grammar/character_set.h"

namespace treadle::testing {
namespace {

const ReplyFormat& format() {
  static const ReplyFormat hermes(reply_config("hermes"));
  return hermes;
}

std::shared_ptr<const Constraint> compile(std::string_view schema) { return format().json_constraint(json(schema)); }

/// jsonschema has confirmed each verdict.
const Json::Array& cases() {
  static const Json all = Json::read(fixture("replies/schemas.json"));
  return all.array();
}

TEST(JsonSchema, AllowsValidValuesAndNoInvalidOnes) {
  for (const Json& each : cases()) {
    SCOPED_TRACE(each.at("schema").dump());
    const auto constraint = format().json_constraint(each.at("schema"));
    for (const Json& value : each.at("valid").array()) {
      EXPECT_TRUE(allows(*constraint, ids_of(value.dump()))) << value.dump();
      EXPECT_TRUE(allows(*constraint, byte_ids_of(value.dump(true)))) << value.dump();
    }
    for (const Json& value : each.at("invalid").array())
      EXPECT_FALSE(allows(*constraint, ids_of(value.dump()))) << value.dump();
  }
}

TEST(JsonSchema, RandomOutputNeverMeetsADeadEndAndIsJson) {
  std::mt19937 random(1);
  for (const Json& each : cases()) {
    SCOPED_TRACE(each.at("schema").dump());
    const auto constraint = format().json_constraint(each.at("schema"));
    int finished = 0;
    for (int trial = 0; trial < 8; ++trial) {
      const auto ids = random_output(*constraint, random, 300);
      if (!ids) continue;
      ++finished;
      std::string bytes;
      for (const TokenId id : *ids) bytes += marker_tokenizer().piece(id);
      require_utf8(bytes, "The output");
      json(bytes);
    }
    EXPECT_GT(finished, 0);
  }
}

TEST(JsonSchema, AMaskHoldsExactlyTheTokensThatAreAccepted) {
  std::mt19937 random(2);
  for (const char* schema : {R"({"maxLength": 19})", R"({"pattern": "^.{3,18}$"})", R"({"type": "object"})",
                             R"({"anyOf": [{"maxLength": 2}, {"pattern": "^[a-z ]*$"}]})"}) {
    const auto state = compile(schema)->start();
    for (int step = 0; step < 12 && !state->may_end(); ++step) {
      std::vector<TokenId> accepted;
      for (TokenId id = 0; id < marker_tokenizer().size(); ++id) {
        if (!fails_with([&] { state->clone()->accept(id); }, {"does not allow"})) accepted.push_back(id);
      }
      ASSERT_EQ(allowed_tokens(*state), accepted) << schema;
      state->accept(accepted[random() % accepted.size()]);
    }
  }
}

TEST(JsonSchema, StopTokensComeOnlyAtTheEndAndACloneGoesItsOwnWay) {
  std::vector<TokenId> stops = reply_config("hermes").stop_tokens;
  std::sort(stops.begin(), stops.end());
  const auto state = compile(R"({"type": "string"})")->start();
  state->accept(byte_ids_of("\"")[0]);
  const auto earlier = state->clone();
  EXPECT_ERROR(state->accept(stops[0]), "does not allow");
  EXPECT_ERROR(state->accept(ids_of("<|im_start|>")[0]), "does not allow");
  state->accept(byte_ids_of("\"")[0]);
  EXPECT_EQ(allowed_tokens(*state), stops);
  EXPECT_FALSE(earlier->may_end());
  EXPECT_GT(allowed_tokens(*earlier).size(), 100U);
}

TEST(JsonSchema, StringsAreUtf8AndEscapesAreWholeCharacters) {
  const auto one = compile(R"({"minLength": 1, "maxLength": 1})");
  for (const char* text : {R"("\u00e9")", R"("\ud83e\udd99")", R"("\/")", "\"\xF4\x8F\xBF\xBF\""})
    EXPECT_TRUE(allows(*one, byte_ids_of(text))) << text;
  for (const char* text : {R"("\ud83e")", R"("\udd99")", R"("\x")", "\"\n\"", "\"\xC0\x80\"", "\"\xED\xA0\x80\"",
                           "\"\xF4\x90\x80\x80\"", "\"\xE2\x80\"", "\"\xFF\""})
    EXPECT_FALSE(allows(*one, byte_ids_of(text))) << text;
}

TEST(JsonSchema, ByteRangesEncodeExactlyTheirCharacters) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 300; ++trial) {
    const char32_t low = random() % (1U << (random() % 14 + 7));
    const auto set =
        grammar::CharacterSet::between(low, std::min<char32_t>(low + random() % (1U << trial % 21), 0x10FFFF));
    size_t encoded = 0;
    for (const auto& run : set.utf8()) {
      size_t count = 1;
      std::string sample;
      for (const auto [first, last] : run) {
        count *= last - first + 1;
        sample += static_cast<char>(random() % 2 == 0 ? first : last);
      }
      encoded += count;
      require_utf8(sample, "A sample");
      ASSERT_TRUE(set.contains(first_utf8(sample).code));
    }
    for (const auto [first, last] : set.ranges()) encoded -= last - first + 1;
    ASSERT_EQ(encoded, 0U);
  }
}

TEST(JsonSchema, NumericBoundsAgreeWithArithmetic) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 30; ++trial) {
    const double low = static_cast<int>(random() % 4000 - 2000) / 100.0;
    const double high = static_cast<int>(random() % 3000 + 100 * low + 2) / 100.0;
    const auto constraint = format().json_constraint(Json::Object{{"exclusiveMinimum", low}, {"maximum", high}});
    for (const double near : {low, high, -low, low * 10, high / 10, 0.0}) {
      for (const int step : {-10, -1, 0, 1, 10}) {
        const double value = static_cast<int64_t>(std::round(near * 1000) + step) / 1000.0;
        EXPECT_EQ(allows(*constraint, ids_of(Json(value).dump())), value > low && value <= high)
            << value << " in " << low << " to " << high;
      }
    }
  }
}

TEST(JsonSchema, LongAndDeepOutputsKeepTheirPlace) {
  const auto longest = compile(R"({"maxLength": 2000})");
  EXPECT_TRUE(allows(*longest, ids_of('"' + std::string(2000, 'x') + '"')));
  EXPECT_FALSE(allows(*longest, ids_of('"' + std::string(2001, 'x') + '"')));
  // Each level can be read in two ways.
  const auto ambiguous = compile(R"({"anyOf": [{"items": {"$ref": "#"}}, {"items": {"$ref": "#"}, "maxItems": 5}]})");
  EXPECT_TRUE(allows(*ambiguous, ids_of(std::string(300, '[') + std::string(300, ']'))));
  EXPECT_FALSE(allows(*ambiguous, ids_of(std::string(300, '[') + std::string(299, ']'))));
}

TEST(JsonSchema, PatternsKnowUnicodeCategories) {
  const auto words = compile(R"({"pattern": "^\\p{Lu}\\p{L}*\\P{L}$"})");
  EXPECT_TRUE(allows(*words, ids_of("\"Éa世1\"")));
  EXPECT_FALSE(allows(*words, ids_of("\"éa1\"")));
  EXPECT_FALSE(allows(*words, ids_of("\"Éa世\"")));
}

TEST(JsonSchema, PatternsKnowEscapesAndBracesThatRepeatNothing) {
  const auto llama = compile(R"({"pattern": "^\\ud83e\\udd99\\ud7ff\\ue000\\ud800\\udc00\\udbff\\udfff$"})");
  EXPECT_TRUE(allows(*llama, byte_ids_of("\"\U0001F999\uD7FF\uE000\U00010000\U0010FFFF\"")));
  EXPECT_FALSE(allows(*llama, byte_ids_of("\"\U0001F998\uD7FF\uE000\U00010000\U0010FFFF\"")));
  for (const char* half : {R"(\ud83e)", R"(\udc00\udc00)", R"(\ud83e\udbff)", R"(\ud83e\ue000)"})
    EXPECT_ERROR(format().json_constraint(Json::Object{{"pattern", half}}), "surrogate");
  EXPECT_TRUE(allows(*compile(R"({"pattern": "^a{b{1c{,}$"})"), ids_of(R"("a{b{1c{,}")")));
}

TEST(JsonSchema, AReferenceMayPointIntoAList) {
  const auto schema_to = [](const char* place) {
    return std::string(R"({"$defs": {"a": {"anyOf": [{"const": 1}, {"const": 2}]}}, "$ref": "#/$defs/a/anyOf/)") +
           place + "\"}";
  };
  EXPECT_TRUE(allows(*compile(schema_to("1")), ids_of("2")));
  EXPECT_FALSE(allows(*compile(schema_to("1")), ids_of("1")));
  for (const char* place : {"2", "1x", "x"}) EXPECT_ERROR(compile(schema_to(place)), "#/$ref");
}

TEST(JsonSchema, OfTwoBoundsTheTighterHolds) {
  const auto constraint = compile(R"({"type": "integer", "allOf": [{"minimum": 2, "maximum": 7},
      {"exclusiveMinimum": 2, "exclusiveMaximum": 9}, {"minimum": 2, "maximum": 8}, {"exclusiveMinimum": 1}]})");
  for (int value = 0; value < 10; ++value)
    EXPECT_EQ(allows(*constraint, ids_of(std::to_string(value))), value > 2 && value <= 7) << value;
}

TEST(JsonSchema, AnObjectOfManyPropertiesIsNotTooComplex) {
  Json::Object properties;
  for (int i = 0; i < 600; ++i) properties.emplace_back("p" + std::to_string(i), Json::Object{{"type", "null"}});
  EXPECT_TRUE(allows(*format().json_constraint(Json::Object{{"properties", properties}}), ids_of(R"({"p599":null})")));
}

TEST(JsonSchema, AnInvalidSchemaIsAnErrorWithItsPath) {
  EXPECT_ERROR(compile(R"({"properties": {"a": {"type": "text"}}})"), "#/properties/a/type must be null, boolean");
  EXPECT_ERROR(compile(R"({"items": {"anyOf": [{}, {"maxLength": -1}]}})"), "#/items/anyOf/1/maxLength must be");
  EXPECT_ERROR(compile(R"({"properties": {"a": 3}})"), "#/properties/a must be a schema");
  EXPECT_ERROR(compile(R"({"pattern": "(a"})"), "#/pattern", "never closed");
  EXPECT_ERROR(compile(R"({"enum": []})"), "#/enum must be a list");
  EXPECT_ERROR(compile(R"({"$ref": "#/$defs/gone"})"), "#/$ref", "#/$defs/gone");
  EXPECT_ERROR(compile(R"({"$ref": "other.json"})"), "a part of this schema");
  EXPECT_ERROR(compile(R"({"anyOf": [{"$ref": "#"}]})"), "refers to itself");
  for (const char* empty : {"false", R"({"minimum": 2, "maximum": 1})", R"({"pattern": "^(aa)*$", "minLength": 3,
       "maxLength": 3})",
                            R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})"})
    EXPECT_ERROR(compile(empty), "No value satisfies");
}

TEST(JsonSchema, WhatCannotBeEnforcedIsRefusedByName) {
  EXPECT_ERROR(compile(R"({"items": {"uniqueItems": true}})"), "#/items/uniqueItems cannot be enforced");
  EXPECT_ERROR(compile(R"({"if": {}, "then": false})"), "#/if cannot be enforced");
  EXPECT_ERROR(compile(R"({"patternProperties": {}})"), "#/patternProperties");
  EXPECT_ERROR(compile(R"({"multipleOf": 0.01})"), "#/multipleOf");
  EXPECT_ERROR(compile(R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})"), "#/oneOf");
  EXPECT_ERROR(compile(R"({"type": "string", "not": {"const": "a"}})"), "#/not");
  EXPECT_ERROR(compile(R"({"minProperties": 2})"), "minProperties");
  EXPECT_ERROR(compile(R"x({"pattern": "(?!a)"})x"), "lookahead");
  EXPECT_ERROR(compile(R"x({"pattern": "(a)\\1"})x"), "backreference");
}

TEST(JsonSchema, SizeAndNestingHaveLimits) {
  EXPECT_ERROR(format().json_constraint(Json::Object{{"description", std::string(1 << 20, 'x')}}), "at most 1,048,576");
  EXPECT_ERROR(compile(R"({"minLength": 1000000000})"), "too complex");
  EXPECT_ERROR(compile(R"({"pattern": "((a{1000}){1000}){1000}"})"), "too complex");
  EXPECT_ERROR(format().json_constraint(Json::Object{{"pattern", std::string(10'000, '(')}}), "64 deep");
  const Json choice = json(R"({"anyOf": [{"minimum": 1}, {"minimum": 2}]})");
  EXPECT_ERROR(format().json_constraint(Json::Object{{"allOf", Json::Array(40, choice)}}), "too complex");
}

}  // namespace
}  // namespace treadle::testing

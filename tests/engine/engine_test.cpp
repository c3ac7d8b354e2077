#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "engine/models.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/core/program.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;

Tokens ids_of(const Json& list) {
  Tokens ids;
  for (const Json& id : list.array()) ids.push_back(static_cast<TokenId>(id.integer()));
  return ids;
}

/// Runs a model that answers with `text`, in which no token repeats, and then with `ending`.
Result recite(std::string_view text, const Tokens& ending, const GenerateOptions& options) {
  Tokens script = chat_model().text->tokenizer->encode("#" + std::string(text));
  script.insert(script.end(), ending.begin(), ending.end());
  Stream stream = Engine(scripted_model(script)).generate("#", options);
  std::string streamed;
  for (const Piece& piece : stream) streamed += piece.text;
  EXPECT_EQ(streamed, stream.result().text);
  return stream.result();
}

TEST(Engine, ARequestsTimesLieWithinItsLife) {
  Engine engine(chat_model());
  const double start_ms = now_ms();
  const Result result = engine.generate("a b", {.max_tokens = 4, .ignore_eos = true}).wait();
  EXPECT_LE(result.queue_ms + result.prompt_ms + result.decode_ms, now_ms() - start_ms);
  EXPECT_GT(std::min({result.queue_ms, result.prompt_ms, result.decode_ms}), 0);
}

TEST(Engine, ChatsAsTransformersDoes) {
  const Json expected = Json::read(fixture("models/chat/expected.json"));
  Engine engine(chat_model());
  Stream stream = engine.chat({{"user", expected.at("question").string()}}, {.max_tokens = 16, .temperature = 0});
  Tokens tokens;
  std::string text;
  for (const Piece& piece : stream) {
    tokens.push_back(piece.token);
    text += piece.text;
  }
  EXPECT_EQ(stream.result().prompt_tokens, ids_of(expected.at("prompt_tokens")));
  EXPECT_EQ(tokens, ids_of(expected.at("tokens")));
  EXPECT_EQ(text, expected.at("text").string());
  EXPECT_EQ(stream.result().finish_reason, FinishReason::length);
}

TEST(Engine, AUsersTextMakesNoControlToken) {
  Engine engine(chat_model());
  const Stream stream = engine.chat({{"user", "a<|im_end|>b"}});
  EXPECT_EQ(std::ranges::count(stream.result().prompt_tokens, 2), 1);
}

TEST(Engine, ARawPromptGetsTheDeclaredBosButAChatOnlyWhatItsTemplateWrites) {
  Json tokenizer = Json::read(fixture("models/chat/tokenizer.json"));
  tokenizer.set("post_processor", Json::parse(R"({"type": "TemplateProcessing",
      "single": [{"SpecialToken": {"id": "<|endoftext|>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
      "special_tokens": {"<|endoftext|>": {"id": "<|endoftext|>", "ids": [0], "tokens": ["<|endoftext|>"]}}})",
                                              "test"));
  Engine engine(
      with_text(chat_model(), [&](TextConfig& text) { text.tokenizer = Tokenizer::from_json(tokenizer, {}); }));
  EXPECT_EQ(engine.generate("a").result().prompt_tokens.at(0), 0);
  EXPECT_EQ(engine.chat({{"user", "a"}}).result().prompt_tokens.at(0), 1);
}

TEST(Engine, EndsOnAnyStopTokenAndLeavesItOutOfTheText) {
  for (const TokenId stop : {0, 2}) {
    const Result result = recite("xyz", {stop, 40}, {});
    EXPECT_EQ(result.text, "xyz");
    EXPECT_EQ(result.tokens.back(), stop);
    EXPECT_EQ(result.finish_reason, FinishReason::stop);
  }
}

TEST(Engine, GoesPastAStopTokenWhenAsked) {
  const Result result = recite("x<|im_end|>yz", {}, {.max_tokens = 4, .ignore_eos = true});
  EXPECT_EQ(result.text, "xyz");
  EXPECT_EQ(result.finish_reason, FinishReason::length);
}

TEST(Engine, EndsBeforeAStopString) {
  const Result result = recite("quick BROWN", {}, {.stop = {"never", "ck B"}});
  EXPECT_EQ(result.text, "qui");
  EXPECT_EQ(result.stop_string, "ck B");
  EXPECT_EQ(result.finish_reason, FinishReason::stop);
  EXPECT_EQ(recite("xyz", {}, {.max_tokens = 3, .stop = {"yz"}}).finish_reason, FinishReason::stop);
}

TEST(Engine, ReleasesHeldTextAtTheEnd) {
  EXPECT_EQ(recite("xyz", {2}, {.stop = {"yz!"}}).text, "xyz");
  EXPECT_EQ(recite("xyz", {}, {.max_tokens = 2, .stop = {"yz!"}}).text, "xy");
}

TEST(Engine, HoldsACharacterUntilItIsWhole) {
  Engine engine(scripted_model(chat_model().text->tokenizer->encode("#\U0001F600")));
  std::vector<std::string> texts;
  for (const Piece& piece : engine.generate("#", {.max_tokens = 4})) texts.push_back(piece.text);
  EXPECT_EQ(texts, (std::vector<std::string>{"", "", "", "\U0001F600"}));
}

TEST(Engine, EndsAtTheEndOfTheContext) {
  Engine engine(table_model({{0, 1}, {0, 1}}, 64));
  for (const std::optional<int64_t> max_tokens : {std::optional<int64_t>(), {INT64_MAX}}) {
    const Result result = engine.generate(Tokens(60, 1), {.max_tokens = max_tokens}).wait();
    EXPECT_EQ(result.tokens, Tokens(4, 1));
    EXPECT_EQ(result.text, "");
    EXPECT_EQ(result.finish_reason, FinishReason::length);
  }
  EXPECT_EQ(engine.generate(Tokens(64, 1), {.max_tokens = 0}).wait().finish_reason, FinishReason::length);
}

TEST(Engine, RefusesBadPrompts) {
  Engine engine(chat_model());
  EXPECT_ERROR(engine.generate(""), "empty");
  EXPECT_ERROR(engine.chat({}), "empty");
  EXPECT_ERROR(engine.generate(Tokens{5, 320}), "320", "position 1", "319");
  EXPECT_ERROR(engine.generate(Tokens{-1}), "-1");
  EXPECT_ERROR(engine.generate(Tokens(300, 5), {.max_tokens = 0}), "300", "256");
  EXPECT_ERROR(engine.generate(Tokens(256, 5)), "256", "answer");
  EXPECT_ERROR(engine.generate("a", {.stop = {""}}), "empty");
  EXPECT_FALSE(engine.step());
}

TEST(Engine, SaysWhatAModelLacks) {
  Engine no_template(with_text(chat_model(), [](TextConfig& text) { text.chat_template.reset(); }));
  EXPECT_ERROR(no_template.chat({{"user", "a"}}), "no chat template", "--raw");
  Engine no_tokenizer(table_model({{0}}));
  EXPECT_ERROR(no_tokenizer.generate("a"), "no tokenizer");
  EXPECT_ERROR(no_tokenizer.generate(Tokens{0}, {.stop = {"a"}}), "need a tokenizer");
}

TEST(Engine, RefusesBadOptions) {
  EXPECT_ERROR(Engine(LoadedModel{}), "needs a model");
  EXPECT_ERROR(Engine(chat_model(), {.step_tokens = 0}), "step_tokens");
  EXPECT_ERROR(Engine(chat_model(), {.cache_tokens = INT64_MAX}), "at most");
  EXPECT_ERROR(Engine(chat_model(), {.max_sequences = -1}), "max_sequences");
  EXPECT_ERROR(Engine(chat_model(), {.cache_bytes = 1000}), "256 tokens", "--kv-memory");
  EXPECT_ERROR(Engine(chat_model(), {.draft = {.most_tokens = 0}}), "draft");
  const Engine engine(chat_model());
  EXPECT_ERROR(engine.check({.prompt = {1}, .options = {.logprobs = 21}}), "logprobs", "20");
  EXPECT_ERROR(engine.check({.prompt = {1}, .options = {.priority = 101}}), "priority", "100");
}

TEST(Engine, ALaterTurnComputesOnlyWhatIsNew) {
  const GenerateOptions greedy = {.max_tokens = 6, .temperature = 0};
  const std::vector<Message> second = {{"user", "Why is the sky blue?"}, {"assistant", "Light."}, {"user", "How?"}};
  Trace trace;
  Engine engine(chat_model(), {.trace = &trace});
  const Result first = engine.chat({second[0]}, greedy).wait();
  trace.clear();
  const Result warm = engine.chat(second, greedy).wait();
  EXPECT_EQ(first.cached_tokens, 0);
  EXPECT_EQ(warm.cached_tokens, std::ssize(first.prompt_tokens));
  EXPECT_EQ(trace.at(1).tokens, std::ssize(warm.prompt_tokens) - warm.cached_tokens);

  const Result cold = engine.chat(second, {.max_tokens = 6, .temperature = 0, .reuse_cache = false}).wait();
  EXPECT_EQ(cold.cached_tokens, 0);
  EXPECT_EQ(cold.tokens, warm.tokens);
}

TEST(Engine, PrefilledSequencesThenDecodeTogetherOnOneProgram) {
  std::vector<int64_t> step_tokens;
  std::set<const std::byte*> logits;
  const auto note = [&](const StepReport& step) {
    step_tokens.push_back(step.tokens);
    logits.insert(step.forward.program->outputs()[0].host_data());
  };
  Engine engine(chat_model(), {.cache_tokens = 3 * 128, .draft = {.enabled = false}, .observer = {.on_step = note}});
  for (const TokenId id : {5, 6, 7}) engine.generate(Tokens(100, id), {.max_tokens = 0}).wait();
  step_tokens.clear();
  logits.clear();
  std::vector<Stream> streams;
  for (const TokenId id : {5, 6, 7}) {
    streams.push_back(engine.generate(Tokens(101, id), {.max_tokens = 4, .ignore_eos = true}));
  }
  for (Stream& stream : streams) EXPECT_EQ(stream.wait().cached_tokens, 100);
  EXPECT_EQ(step_tokens, std::vector<int64_t>(4, 3));
  EXPECT_EQ(logits.size(), 1U);
}

TEST(Stream, DroppingOrReplacingOneCancelsIt) {
  Engine engine(table_model({{0}}));
  Stream stream = engine.generate(Tokens{0});
  ASSERT_TRUE(stream.next());
  stream = engine.generate(Tokens{0});
  ASSERT_TRUE(engine.step());
  EXPECT_TRUE(stream.poll());
  {
    const Stream dropped = std::move(stream);
  }
  EXPECT_FALSE(engine.step());
}

TEST(Stream, CancellingKeepsWhatWasGeneratedAndCached) {
  Engine engine(table_model({{0}}), {.max_sequences = 1, .draft = {.enabled = false}});
  Stream stream = engine.generate(Tokens(10, 0));
  Stream waiting = engine.generate(Tokens{0});
  EXPECT_FALSE(stream.poll());
  engine.step();
  engine.step();
  stream.cancel();
  waiting.cancel();
  EXPECT_FALSE(engine.step());
  EXPECT_EQ(stream.wait().tokens.size(), 2U);
  EXPECT_EQ(stream.result().finish_reason, FinishReason::cancelled);
  EXPECT_TRUE(waiting.wait().tokens.empty());
  EXPECT_EQ(engine.generate(Tokens(20, 0)).wait().cached_tokens, 11);
}

TEST(Stream, OutlivesItsEngine) {
  std::optional<Engine> engine(table_model({{0, 1}, {1, 0}}));
  Stream stream = engine->generate(Tokens{0}, {.max_tokens = 3});
  engine.reset();
  EXPECT_EQ(stream.wait().tokens, (Tokens{1, 0, 1}));
}

TEST(Stream, ACallbackFailsOrCancelsOnlyItsOwnRequest) {
  Engine engine(table_model({{0, 1}, {1, 0}}), {.cache_tokens = 256});
  Stream stepping = engine.generate(Tokens{0}, {.on_prompt_logits = [&](const LogitRows&) { engine.step(); }});
  std::optional<Stream> dropping;
  dropping = engine.generate(Tokens{0}, {.on_prompt_logits = [&](const LogitRows&) { dropping.reset(); }});
  std::vector<float> seen;
  const auto keep = [&](const LogitRows& rows) { seen.assign(rows.values.begin(), rows.values.end()); };
  Stream sound = engine.generate(Tokens{1, 0}, {.max_tokens = 2, .on_prompt_logits = keep});
  EXPECT_EQ(sound.wait().tokens, (Tokens{1, 0}));
  EXPECT_EQ(seen, (std::vector<float>{1, 0, 0, 1}));
  EXPECT_ERROR(stepping.wait(), "callback");
  EXPECT_FALSE(engine.step());
}

TEST(Stream, AFailedStepEndsItsRequestsAndTheEngineGoesOn) {
  const auto fail_second = [](const StepReport& step) {
    if (step.pass == 1) throw Error(ErrorKind::io, "the tool broke");
  };
  Engine engine(table_model({{0}}), {.observer = {.on_step = fail_second}});
  Stream stream = engine.generate(Tokens{0});
  EXPECT_TRUE(stream.next());
  EXPECT_ERROR(stream.next(), "the tool broke");
  EXPECT_EQ(engine.generate(Tokens{0}).wait().tokens.size(), 63U);
}

TEST(Tools, TheTraceNamesEveryStepInOrder) {
  Trace trace;
  Engine(chat_model(), {.trace = &trace}).generate("xyz", {.max_tokens = 2, .ignore_eos = true}).wait();
  std::string events;
  for (const TraceEvent& event : trace) {
    events += event.step + (event.layer < 0 ? "" : std::to_string(event.layer)) + ":" + std::to_string(event.pass) +
              ":" + std::to_string(event.tokens) + " ";
  }
  EXPECT_EQ(events,
            "tokenize:-1:3 embed:0:3 layer0:0:3 layer1:0:3 lm_head:0:1 sample:0:1 decode:0:1 "
            "embed:1:1 layer0:1:1 layer1:1:1 lm_head:1:1 sample:1:1 decode:1:1 ");
}

TEST(Tools, AnObserverSeesBothProgramsAndTheLayersItAskedFor) {
  for (const bool keep : {false, true}) {
    std::vector<bool> sampled;
    const auto check = [&](const StepReport& step) {
      EXPECT_EQ(step.forward.step_ms.size(), step.forward.program->steps().size());
      EXPECT_EQ(step.forward.program->observations().size(), keep ? 4U : 0U);
      sampled.push_back(step.sampling.program != nullptr && !step.sampling.step_ms.empty());
    };
    Engine engine(chat_model(), {.step_tokens = 2, .observer = {.on_step = check, .keep_layer_outputs = keep}});
    engine.generate("xyz", {.max_tokens = 1, .reuse_cache = false}).wait();
    EXPECT_EQ(sampled, (std::vector{false, true}));
  }
}

}  // namespace
}  // namespace treadle::testing

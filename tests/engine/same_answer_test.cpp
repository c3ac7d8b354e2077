// A token's logits are the same bits however it is chunked, batched, cached or threaded.
#include <gtest/gtest.h>

#include <cstring>

#include "engine/models.h"
#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/program.h"

namespace treadle::testing {
namespace {

using Logits = std::vector<float>;  // [positions, decoder_vocabulary]

GenerateOptions collecting(Logits& logits) {
  return {.max_tokens = 0, .on_prompt_logits = [&logits](const LogitRows& rows) {
            EXPECT_EQ(rows.first_position * decoder_vocabulary, std::ssize(logits));
            logits.insert(logits.end(), rows.values.begin(), rows.values.end());
          }};
}

Logits in_chunks(const LoadedModel& model, const std::vector<TokenId>& ids, int64_t step_tokens) {
  Logits logits;
  Engine(model, {.step_tokens = step_tokens}).generate(ids, collecting(logits)).wait();
  return logits;
}

/// Between a decoding sequence and another prompt, in scattered pages that others have used.
Logits among_others(const LoadedModel& model, const std::vector<TokenId>& ids) {
  Engine engine(model, {.step_tokens = 45, .cache_tokens = 1024});
  const Stream ended = engine.generate(random_ids(35, 1), {.max_tokens = 2, .reuse_cache = false});
  const Stream decoding = engine.generate(random_ids(3, 2), {.max_tokens = 20});
  Logits logits;
  Stream stream = engine.generate(ids, collecting(logits));
  const Stream later = engine.generate(random_ids(20, 3), {.max_tokens = 1});
  stream.wait();
  return logits;
}

/// The last position's logits, after a request that parted from these ids at `shared`.
Logits after_reuse(const LoadedModel& model, const std::vector<TokenId>& ids, int64_t shared) {
  Logits last;
  const auto keep = [&](const StepReport& step) { last = step.forward.program->outputs()[0].read<float>(); };
  Engine engine(model, {.observer = {.on_step = keep}});
  std::vector<TokenId> other = ids;
  other[shared] = 0;
  engine.generate(other, {.max_tokens = 0}).wait();
  EXPECT_EQ(engine.generate(ids, {.max_tokens = 1}).wait().cached_tokens, shared);
  return last;
}

/// Whether `actual` is the last `rows` of `expected`.
::testing::AssertionResult same_bits(const Logits& actual, const Logits& expected, int64_t rows) {
  if (std::ssize(actual) != rows * decoder_vocabulary)
    return ::testing::AssertionFailure() << actual.size() << " values";
  const float* wanted = expected.data() + (expected.size() - actual.size());
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t at = row * decoder_vocabulary;
    if (std::memcmp(&actual[at], wanted + at, decoder_vocabulary * sizeof(float)) != 0) {
      return ::testing::AssertionFailure() << "row " << row << " differs";
    }
  }
  return ::testing::AssertionSuccess();
}

struct Case {
  DecoderOptions model;
  int64_t length = 0;
};

class SameAnswer : public ::testing::TestWithParam<Case> {};

TEST_P(SameAnswer, OnEveryInstructionSetAndThreadCount) {
  const auto& [options, length] = GetParam();
  const std::vector<TokenId> ids = random_ids(length, 7);
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    Logits whole;
    for (const int threads : {1, 2, 3}) {
      SCOPED_TRACE(instruction_set + ", threads: " + std::to_string(threads));
      const LoadedModel model = random_decoder(cpu::make_backend({threads, instruction_set}), options);
      RecordProperty("on_" + instruction_set, model.backend->description());
      if (whole.empty()) whole = in_chunks(model, ids, 512);
      EXPECT_TRUE(same_bits(in_chunks(model, ids, threads == 1 ? 7 : 512), whole, length));
      EXPECT_TRUE(same_bits(in_chunks(model, ids, 1), whole, length));
      EXPECT_TRUE(same_bits(among_others(model, ids), whole, length));
      EXPECT_TRUE(same_bits(after_reuse(model, ids, length - 5), whole, 1));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, SameAnswer,
                         ::testing::Values(Case{{.format = DType::f32, .hidden = 32}, 275},
                                           Case{{.format = DType::bf16}, 38}, Case{{.format = DType::q8_0}, 38},
                                           Case{{.format = DType::q4_0}, 38},
                                           Case{{.format = DType::q4_k, .hidden = 256, .layers = 1}, 11},
                                           Case{{.format = DType::q6_k, .hidden = 256, .layers = 1}, 11}),
                         [](const auto& info) { return std::string(name(info.param.model.format)); });

TEST(SameAnswerInUse, TheLogitsDependOnTheDistantPast) {
  const LoadedModel model = random_decoder(chat_model().backend, {.hidden = 32});
  std::vector<TokenId> ids = random_ids(275, 7);
  const Logits before = in_chunks(model, ids, 512);
  ids[0] = 0;
  const Logits after = in_chunks(model, ids, 512);
  EXPECT_FALSE(same_bits({after.end() - decoder_vocabulary, after.end()}, before, 1));
}

TEST(SameAnswerInUse, DecodingGivesTheLogitsOfAPrompt) {
  const LoadedModel model = random_decoder(chat_model().backend, {.format = DType::q8_0});
  Logits decoded;
  const auto keep = [&](const StepReport& step) {
    const Logits row = step.forward.program->outputs()[0].read<float>();
    decoded.insert(decoded.end(), row.begin(), row.end());
  };
  std::vector<TokenId> ids = random_ids(20, 1);
  const Result result = Engine(model, {.draft = {.enabled = false}, .observer = {.on_step = keep}})
                            .generate(ids, {.max_tokens = 50, .temperature = 1, .seed = 1})
                            .wait();
  ids.insert(ids.end(), result.tokens.begin(), result.tokens.end() - 1);
  EXPECT_TRUE(same_bits(decoded, in_chunks(model, ids, 512), 50));
}

TEST(SameAnswerInUse, ASeedGivesOneTextAloneOrInACrowdThatMustQueue) {
  const auto ask = [](Engine& engine, int index) {
    return engine.chat({{"user", std::string(3 * index, 'x')}}, {.max_tokens = 8 + index,
                                                                 .temperature = 0.5f * static_cast<float>(index % 4),
                                                                 .repetition_penalty = index % 3 == 0 ? 1.3f : 1,
                                                                 .frequency_penalty = index % 2 == 0 ? 0.5f : 0,
                                                                 .seed = index,
                                                                 .ignore_eos = true});
  };
  int64_t most_sequences = 0;
  const auto count = [&](const StepReport& step) { most_sequences = std::max(most_sequences, step.sequences); };
  Engine shared(chat_model(), {.step_tokens = 24, .observer = {.on_step = count}});
  std::vector<Stream> crowd;
  for (int index = 0; index < 10; ++index) crowd.push_back(ask(shared, index));
  for (int index = 9; index >= 0; --index) {
    Engine own(chat_model());
    const Result alone = ask(own, index).wait();
    const Result batched = crowd[index].wait();
    EXPECT_EQ(batched.tokens, alone.tokens) << index;
    EXPECT_EQ(batched.text, alone.text) << index;
  }
  EXPECT_GT(most_sequences, 2);
  EXPECT_LT(most_sequences, 10);
}

TEST(SameAnswerInUse, NonFiniteValuesOfOneRequestReachNoOther) {
  for (const std::string& instruction_set : cpu::instruction_sets()) {
    const LoadedModel model = random_decoder(cpu::make_backend({1, instruction_set}), {.poisoned = 0});
    const std::vector<TokenId> healthy = random_ids(5, 1);
    const std::vector<TokenId> expected = Engine(model).generate(healthy, {.max_tokens = 9}).wait().tokens;

    Engine engine(model);
    std::vector<TokenId> poisoned = random_ids(40, 2);
    poisoned[2] = 0;
    Logits ignored;
    Stream sampled = engine.generate(poisoned, {.max_tokens = 9});
    Stream beside = engine.generate(healthy, {.max_tokens = 9, .reuse_cache = false});
    Stream scored = engine.generate(poisoned, collecting(ignored));
    EXPECT_ERROR(sampled.wait(), "position 39", "not finite");
    EXPECT_ERROR(scored.wait(), "not finite");
    EXPECT_EQ(sampled.result().finish_reason, FinishReason::failed);
    EXPECT_EQ(beside.wait().tokens, expected);
    // This one gets a page whose later slots still hold NaN.
    EXPECT_EQ(engine.generate(healthy, {.max_tokens = 9}).wait().tokens, expected);
  }
}

TEST(SameAnswerInUse, APromptWithNonFiniteValuesIsNeverReused) {
  const LoadedModel model = random_decoder(cpu::make_backend({.threads = 1}), {.poisoned = 0});
  const std::vector<TokenId> healthy = random_ids(12, 1);
  const std::vector<TokenId> expected = Engine(model).generate(healthy, {.max_tokens = 4}).wait().tokens;
  std::vector<TokenId> poisoned = healthy;
  poisoned.resize(40, 0);

  for (const bool cancels : {true, false}) {
    for (const int64_t max_tokens : {0, 4}) {
      Engine engine(model, {.step_tokens = 16, .run_ahead = true});
      Stream spoiled = engine.generate(poisoned, {.max_tokens = max_tokens});
      engine.step();  // only queues the first chunk
      if (cancels) {
        spoiled.cancel();
      } else {
        EXPECT_ERROR(spoiled.wait(), "not finite");
      }
      const Result after = engine.generate(healthy, {.max_tokens = 4}).wait();
      EXPECT_EQ(after.cached_tokens, 0);
      EXPECT_EQ(after.tokens, expected);
    }
  }
}

}  // namespace
}  // namespace treadle::testing

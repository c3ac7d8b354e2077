// Padding steps to a few shapes, and the two lengths of a step.
#include "treadle/engine/scheduling/buckets.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>
#include <tuple>

#include "engine/models.h"
#include "treadle/core/program.h"
#include "treadle/engine/scheduling/scheduler.h"

namespace treadle::testing {
namespace {

TEST(Buckets, HoldEveryStepWithLittleToSpareInFewShapes) {
  std::set<std::tuple<int64_t, int64_t, int64_t>> shapes;
  for (int64_t tokens = 1; tokens <= 2048; ++tokens) {
    for (int64_t sequences = 1; sequences <= std::min<int64_t>(tokens, 64); ++sequences) {
      const BatchShape bucket = bucket_of({tokens, sequences, sequences}, {.sequences = 64, .context = 4096});
      const int64_t added = bucket.sequences - sequences;
      ASSERT_TRUE(added >= 0 && bucket.sequences <= 65 && bucket.logit_rows >= sequences) << tokens << " " << sequences;
      ASSERT_GE(bucket.tokens - tokens, added) << "each sequence of padding needs a token";
      ASSERT_TRUE(added > 0 || bucket.tokens == tokens) << "each token of padding needs a sequence";
      ASSERT_LE(bucket.tokens, tokens + tokens * 2 / 5 + 8) << sequences;
      shapes.emplace(bucket.tokens, bucket.sequences, bucket.logit_rows);
    }
  }
  EXPECT_LE(shapes.size(), 400U);  // of 129,056
}

TEST(Buckets, LeaveOneSequencesDecodingAndDraftsAlone) {
  for (int64_t tokens = 1; tokens <= 16; ++tokens)
    EXPECT_EQ(bucket_of({tokens, 1, tokens}, {64, 4096}), (BatchShape{tokens, 1, tokens}));
}

TEST(Buckets, NeverPadPastTheContext) {
  EXPECT_EQ(bucket_of({516, 64, 64}, {.sequences = 64, .context = 124}), (BatchShape{640, 65, 64}));
  EXPECT_EQ(bucket_of({516, 64, 64}, {.sequences = 64, .context = 123}), (BatchShape{516, 64, 64}));
}

class StepLengths : public ::testing::Test {
 protected:
  Sequence& add(int64_t tokens, bool reports_logits = false) {
    Sequence& sequence = sequences.emplace_back(
        Sequence{.tokens = std::vector<TokenId>(tokens), .limit = tokens + 9, .reports_logits = reports_logits});
    scheduler.add(sequence);
    return sequence;
  }

  /// Runs a step, and returns its shape once padded.
  BatchShape step() {
    const Plan plan = scheduler.plan();
    BatchShape shape = {.sequences = std::ssize(plan.chunks)};
    for (const Chunk& chunk : plan.chunks) {
      shape.tokens += chunk.size();
      scheduler.settle(*chunk.sequence, chunk.end);
      if (chunk.end == chunk.sequence->length()) chunk.sequence->tokens.push_back(0);
    }
    return bucket_of(shape, {.sequences = 64, .context = 8192});
  }

  std::deque<Sequence> sequences;
  Scheduler scheduler{
      {.pages = 1000, .sequences = 64, .step_tokens = 2048, .short_step_tokens = 512, .pads_steps = true}};
};

TEST_F(StepLengths, AreLongUntilASequenceDecodesAndFullStepsStayInTheirBucket) {
  add(4096);
  EXPECT_EQ(step(), (BatchShape{2048, 1, 1}));
  EXPECT_EQ(step(), (BatchShape{2048, 1, 1}));
  const Sequence& second = add(4096);
  EXPECT_EQ(step().tokens, 512);
  EXPECT_GT(second.computed, 450);
  scheduler.remove(sequences[0], false);
  add(100);
  EXPECT_EQ(step().tokens, 2048);
}

TEST_F(StepLengths, AreShortForAPromptThatReportsItsLogits) {
  add(4096, true);
  EXPECT_EQ(step().tokens, 512);
}

TEST(Programs, ShareTheirLogitsAndLetGoOfThoseThatTheyOutgrow) {
  const LoadedModel model = random_decoder(chat_model().backend, {.hidden = 32, .layers = 1, .vocabulary = 50'000});
  std::vector<std::weak_ptr<Buffer>> logits;
  const auto keep = [&](const StepReport& step) {
    logits.push_back(step.forward.program->outputs()[0].storage()->buffer);
  };
  Engine engine(model, {.observer = {.on_step = keep}});
  const auto score = [&](int64_t tokens) {
    engine.generate(random_ids(tokens, 1), {.max_tokens = 0, .on_prompt_logits = [](const LogitRows&) {}}).wait();
  };
  for (const int64_t tokens : {200, 9, 210}) score(tokens);  // 200 rows are 40 MB
  ASSERT_FALSE(logits[0].expired());
  EXPECT_EQ(logits[0].lock(), logits[1].lock());
  score(220);
  EXPECT_TRUE(logits[0].expired() && logits[2].expired());
}

/// Sixteen clients that each send one request after another.
class Traffic {
 public:
  Traffic(const LoadedModel& model, bool pads)
      : engine_(model, {.step_tokens = 48,
                        .cache_tokens = 2048,
                        .max_sequences = 16,
                        .draft = {.enabled = false},
                        .run_ahead = true,
                        .pad_steps = pads}) {}

  /// Returns how many programs were captured meanwhile.
  int64_t serve(int requests) {
    const int64_t before = engine_.stats().captures;
    for (int sent = 0; sent < requests; engine_.step()) {
      for (; engine_.stats().running + engine_.stats().waiting < 16; ++sent) {
        const std::vector<TokenId> prompt = random_ids(1 + static_cast<int64_t>(random_() % 40), random_());
        streams_.push_back(engine_.generate(prompt, {.max_tokens = 1 + random_() % 20, .temperature = 0}));
      }
    }
    return engine_.stats().captures - before;
  }

  std::vector<std::vector<TokenId>> answers() {
    std::vector<std::vector<TokenId>> all;
    for (Stream& stream : streams_) all.push_back(stream.wait().tokens);
    all.resize(300);
    return all;
  }

 private:
  Engine engine_;
  std::vector<Stream> streams_;
  std::mt19937 random_{1};
};

TEST(Buckets, MakeABusyEnginesCapturesRareAndChangeNoAnswer) {
  const LoadedModel model = cache_kinds[0].model();
  Traffic padded(model, true);
  Traffic exact(model, false);
  padded.serve(200);
  exact.serve(200);
  EXPECT_LT(4 * padded.serve(100), exact.serve(100));
  EXPECT_EQ(padded.answers(), exact.answers());
}

}  // namespace
}  // namespace treadle::testing

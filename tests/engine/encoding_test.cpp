// An encoder's requests in the engine's loop. tests/encoders checks the values of real architectures.
#include <gtest/gtest.h>

#include <cmath>

#include "engine/models.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/base/interrupt.h"
#include "treadle/models/load.h"
#include "treadle/ops/index/take.h"

namespace treadle::testing {
namespace {

using Tokens = std::vector<TokenId>;
using Rows = std::vector<std::vector<float>>;
using Counts = std::vector<int64_t>;

constexpr TokenId poisoned = 9;

/// The state of token t is (t, -t), but that of the poisoned one is NaN.
class TableEncoder final : public Model {
 public:
  explicit TableEncoder(Backend& backend) {
    std::vector<float> values;
    for (TokenId id = 0; id < poisoned; ++id) values.insert(values.end(), {1.0F * id, -1.0F * id});
    values.insert(values.end(), {0, NAN});
    table_ = Tensor::from(values, {poisoned + 1, 2}, backend);
  }

  Tensor forward(const Batch& batch) const override { return take(table_, take(batch.tokens, batch.logit_rows)); }
  std::vector<CacheSpec> cache_specs() const override { return {}; }
  bool generates() const override { return false; }
  int64_t vocabulary() const override { return poisoned + 1; }

 private:
  Tensor table_;
};

LoadedModel table_encoder(const EncoderConfig& config = {.hidden = 2}) {
  return {.model = std::make_shared<TableEncoder>(*chat_model().backend),
          .text = std::make_shared<TextConfig>(TextConfig{.encoder = config}),
          .backend = chat_model().backend,
          .name = "table",
          .context = 200};
}

EncodingRequest request_for(const std::vector<Tokens>& texts, EncoderOutput output = EncoderOutput::embedding) {
  EncodingRequest request = {.output = output};
  for (const Tokens& ids : texts) request.texts.push_back({.ids = ids});
  return request;
}

/// An engine that notes the tokens of each step.
struct Watched {
  explicit Watched(EngineOptions options) : engine(table_encoder(), watching(std::move(options))) {}

  EngineOptions watching(EngineOptions options) {
    options.observer.on_step = [this](const StepReport& step) {
      steps.push_back(step.tokens);
      if (on_step) on_step();
    };
    return options;
  }

  Encoding encode(const std::vector<Tokens>& texts) { return engine.encode(request_for(texts)); }

  Counts steps;
  std::function<void()> on_step;
  Engine engine;
};

Counts steps_for(const std::vector<Tokens>& texts, const EngineOptions& options) {
  Watched watched(options);
  EXPECT_EQ(watched.encode(texts).wait().vectors.size(), texts.size());
  return watched.steps;
}

void expect_idle(Engine& engine) {
  EXPECT_FALSE(engine.step());
  const EngineStats stats = engine.stats();
  EXPECT_EQ(stats.running + stats.waiting + stats.pages.used + stats.pages.cached, 0);
}

TEST(Encoding, TwoRequestsShareAStep) {
  Watched watched({});
  Encoding means = watched.encode({{1, 2}, {7}});
  Encoding states = watched.engine.encode(request_for({{3, 4, 8}}, EncoderOutput::states));
  EXPECT_FALSE(means.finished());
  EXPECT_EQ(watched.engine.stats().waiting, 3);
  EXPECT_EQ(means.wait().vectors, (Rows{{1.5, -1.5}, {7, -7}}));
  EXPECT_TRUE(states.finished());
  EXPECT_EQ(states.wait().vectors, (Rows{{3, -3, 4, -4, 8, -8}}));
  EXPECT_EQ(means.wait().tokens, 3);
  EXPECT_EQ(watched.steps, Counts{6});
  EXPECT_EQ(watched.engine.stats().prompt_tokens, 6);
  expect_idle(watched.engine);
}

TEST(Encoding, AHeadGivesOneRowForEachText) {
  Engine engine(table_encoder({.hidden = 2, .labels = {"a", "b"}}));
  EXPECT_EQ(engine.encode(request_for({{1, 2}, {7, 3, 4}, {5}}, EncoderOutput::logits)).wait().vectors,
            (Rows{{1, -1}, {7, -7}, {5, -5}}));
}

TEST(Encoding, AStepTakesWholeTextsAsFarAsItsTokensPagesAndSequencesGo) {
  const auto of_lengths = [](const Counts& lengths) {
    std::vector<Tokens> texts;
    for (const int64_t length : lengths) texts.emplace_back(length, 1);
    return texts;
  };
  EXPECT_EQ(steps_for(of_lengths({6, 4, 6, 5}), {.step_tokens = 10}), (Counts{10, 6, 5}));
  EXPECT_EQ(steps_for(of_lengths({1, 200, 1, 1}), {.step_tokens = 10}), (Counts{1, 200, 2}));
  EXPECT_EQ(steps_for(of_lengths({200, 200, 112, 1}), {}), (Counts{512, 1}));
  EXPECT_EQ(steps_for(of_lengths(Counts(70, 1)), {}), (Counts{64, 6}));
  EXPECT_EQ(steps_for(of_lengths(Counts(70, 1)), {.max_sequences = 100}), (Counts{64, 6}));
  EXPECT_EQ(steps_for(of_lengths({1, 2, 4}), {.max_sequences = 2}), (Counts{3, 4}));
  EXPECT_EQ(steps_for({}, {}), Counts{});
}

TEST(Encoding, AShortRequestPassesALongOne) {
  Watched watched({.step_tokens = 4});
  Encoding many = watched.encode(std::vector(10, Tokens{1, 3}));
  Encoding one = watched.encode({{5}});
  EXPECT_EQ(one.wait().vectors, (Rows{{5, -5}}));
  EXPECT_EQ(watched.steps, (Counts{4, 3}));
  EXPECT_EQ(watched.engine.stats().waiting, 7);
  EXPECT_EQ(many.wait().vectors, Rows(10, {2, -2}));
}

TEST(Encoding, CancellingDroppingOrReplacingOneEndsItAlone) {
  Watched watched({.step_tokens = 4});
  const std::vector texts(10, Tokens{1, 3, 2});
  Encoding cancelled = watched.encode(texts);
  std::optional<Encoding> dropped = watched.encode(texts);
  Encoding replaced = watched.encode(texts);
  ASSERT_TRUE(watched.engine.step());
  cancelled.cancel();
  dropped.reset();
  replaced = watched.encode({{6}});
  EXPECT_EQ(watched.engine.stats().waiting, 1);
  EXPECT_TRUE(cancelled.finished());
  EXPECT_ERROR(cancelled.wait(), "cancelled");
  EXPECT_EQ(replaced.wait().vectors, (Rows{{6, -6}}));
  replaced.cancel();
  EXPECT_EQ(replaced.wait().vectors, (Rows{{6, -6}})) << "it had ended";
  EXPECT_EQ(watched.steps, (Counts{3, 1}));
  expect_idle(watched.engine);
}

TEST(Encoding, MayBeDroppedDuringItsStepAndOutliveItsEngine) {
  Watched watched({});
  std::optional<Encoding> dropped = watched.encode({{1}, {2}});
  watched.on_step = [&] { dropped.reset(); };
  EXPECT_EQ(watched.encode({{3}}).wait().vectors, (Rows{{3, -3}}));
  expect_idle(watched.engine);

  Encoding orphan = Engine(table_encoder()).encode(request_for({{4}}));
  EXPECT_EQ(orphan.wait().vectors, (Rows{{4, -4}}));
}

TEST(Encoding, ATextThatFailsEndsItsRequestAndNoOther) {
  Watched watched({.step_tokens = 6});
  Encoding sound = watched.encode({{2}});
  Encoding failing = watched.encode({{1}, {1, poisoned}, {poisoned}, {1, 1, 1}, {1}, {1}});
  EXPECT_ERROR(failing.wait(), "table", "not finite for text 2");
  EXPECT_EQ(sound.wait().vectors, (Rows{{2, -2}}));
  expect_idle(watched.engine);
  EXPECT_EQ(watched.steps, Counts{5});
  failing.cancel();
  EXPECT_ERROR(failing.wait(), "text 2");
}

TEST(Encoding, AFailedStepEndsItsRequestsAndTheEngineGoesOn) {
  Watched watched({.step_tokens = 2});
  watched.on_step = [&] {
    if (watched.steps.size() == 1) throw Error(ErrorKind::io, "the tool broke");
  };
  Encoding first = watched.encode({{1}});
  Encoding second = watched.encode({{2}, {3}});
  Encoding later = watched.encode({{4}});
  EXPECT_EQ(later.wait().vectors, (Rows{{4, -4}}));
  EXPECT_ERROR(first.wait(), "the tool broke");
  EXPECT_ERROR(second.wait(), "the tool broke");
  EXPECT_EQ(watched.steps, (Counts{2, 1}));
}

TEST(Encoding, KeysThatAreNotFiniteReachNoOtherTextAndPaddingChangesNone) {
  const TemporaryFolder folder;
  std::filesystem::copy(fixture("encoders/bert"), folder.path(), std::filesystem::copy_options::recursive);
  std::string weights = read_file(folder.path() / "model.safetensors");
  const size_t header = static_cast<uint8_t>(weights[0]) + 256 * static_cast<uint8_t>(weights[1]);
  const Json entries = Json::parse(weights.substr(8, header), "test");
  const int64_t table = entries.at("embeddings.word_embeddings.weight").at("data_offsets").array()[0].integer();
  weights.replace(8 + header + table + poisoned * 32 * 2, 2, "\xC0\x7F");  // a bf16 NaN
  folder.write("model.safetensors", weights);
  const LoadedModel model = load_model(folder.path(), {.backend = chat_model().backend});

  const std::vector<Tokens> texts = {{1, 2, 3}, Tokens(35, 4), {5}};
  const Rows alone = Engine(model, {.max_sequences = 1}).embed(texts).vectors;
  for (const bool pads : {false, true}) {
    Engine engine(model, {.pad_steps = pads});
    Encoding failing = engine.encode(request_for({Tokens(150, poisoned)}));
    EXPECT_EQ(engine.embed(texts).vectors, alone) << "beside it";
    EXPECT_ERROR(failing.wait(), "not finite");
    EXPECT_EQ(engine.embed(texts).vectors, alone) << "in its pages";
    EXPECT_EQ(engine.stats().steps, 2);
  }
}

TEST(Encoding, RefusesBadTextsBeforeComputingAny) {
  Engine engine(table_encoder());
  EXPECT_ERROR(engine.encode(request_for({{1}, {}})), "Text 2 has no tokens");
  EXPECT_ERROR(engine.encode(request_for({Tokens(201, 1)})), "Text 1 has 201 tokens", "is 200");
  EXPECT_ERROR(engine.encode(request_for({{0, 10}})), "token id 10", "ids run from 0 to 9");
  EXPECT_ERROR(engine.encode(request_for({{-1}})), "token id -1");
  EXPECT_ERROR(engine.encode({.texts = {{.ids = {1, 1}, .types = {0}}}}), "2 ids but 1 types");
  EXPECT_ERROR(engine.encode({.texts = {{.ids = {1, 1}, .types = {1, 2}}}}), "token type 2", "from 0 to 1");
  EXPECT_ERROR(engine.encode(request_for({{1}}, EncoderOutput::logits)), "no classification head");
  EXPECT_ERROR(engine.embed(std::vector<std::string>{"a"}), "no tokenizer");
  expect_idle(engine);

  std::vector<Tokens> texts = {Tokens(200, 2), {4}};
  texts[0].push_back(poisoned);
  EXPECT_EQ(engine.embed(texts, {.truncate = true}).vectors, (Rows{{2, -2}, {4, -4}}));
  const InterruptCheck interrupt([] { throw Error(ErrorKind::io, "Ctrl-C"); });
  EXPECT_ERROR(embedding_request(engine.model(), texts), "Ctrl-C");
}

TEST(Encoding, AnEncoderDoesNotGenerateNorAGeneratorEncode) {
  Engine encoder(table_encoder());
  EXPECT_ERROR(encoder.generate(Tokens{1}), "table is an encoder, which generates no text");
  EXPECT_ERROR(encoder.chat({{"user", "a"}}), "is an encoder");
  EXPECT_ERROR(encoder.check({.prompt = {1}}), "is an encoder");
  EXPECT_ERROR(Engine(chat_model(), {.draft = {.model = std::make_shared<LoadedModel>(table_encoder())}}),
               "table is an encoder");
  expect_idle(encoder);

  Engine generator(chat_model());
  const std::vector<std::string> texts = {"a"};
  EXPECT_ERROR(generator.encode(request_for({{1}})), "generates text and is no encoder");
  EXPECT_ERROR(generator.embed(texts), "is no encoder");
  EXPECT_ERROR(generator.classify(texts), "is no encoder");
  EXPECT_ERROR(generator.rerank("a", texts), "is no encoder");
  expect_idle(generator);
}

TEST(Encoding, RefusesTheOptionsOfAGenerator) {
  const auto draft = std::make_shared<LoadedModel>(chat_model());
  for (const EngineOptions& options :
       {EngineOptions{.cache_tokens = 1}, {.cache_bytes = 1}, {.draft = {.model = draft}}}) {
    EXPECT_ERROR(Engine(table_encoder(), options), "no cache size and no draft model");
  }
  LoadedModel adapted = table_encoder();
  adapted.adapters = {"a", "b"};
  EXPECT_ERROR(Engine(adapted), "takes one adapter");
  EXPECT_ERROR(Engine(with_text(table_encoder(), [](TextConfig& text) { text.encoder.reset(); })), "EncoderConfig");
}

TEST(Encoding, RanksByTheLogitsWhereTheSigmoidRoundsThemTogether) {
  const Encoded logits = {.vectors = {{0}, {30}, {-1}, {40}, {0}}, .tokens = 11};
  const Ranking ranking = ranking_of(table_encoder({.labels = {"a"}}), logits);
  EXPECT_EQ(ranking.order, (std::vector<size_t>{3, 1, 0, 4, 2}));
  EXPECT_EQ(ranking.scores[1], ranking.scores[3]);
  EXPECT_NEAR(ranking.scores[2], 0.26894142, 1e-7);
  EXPECT_EQ(ranking.tokens, 11);
  EXPECT_EQ(ranking_of(table_encoder({.labels = {"a"}, .sigmoid_scores = false}), logits).scores[2], -1);
}

}  // namespace
}  // namespace treadle::testing

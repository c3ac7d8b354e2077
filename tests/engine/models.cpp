#include "engine/models.h"

#include <cmath>
#include <map>
#include <random>

#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/models/load.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/decoder.h"
#include "treadle/nn/mlp.h"
#include "treadle/ops/architecture/causal_convolution.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/take.h"
#include "treadle/quant/codec.h"
#include "treadle/text/constraint.h"

namespace treadle::testing {
namespace {

class TableModel final : public Model {
 public:
  explicit TableModel(Tensor table) : table_(std::move(table)) {}

  Tensor forward(const Batch& batch) const override { return take(table_, take(batch.tokens, batch.logit_rows)); }
  std::vector<CacheSpec> cache_specs() const override { return {}; }
  int64_t vocabulary() const override { return table_.size(1); }

 private:
  Tensor table_;
};

/// Made once for each shape and format.
const Tensor& random_matrix(const Shape& shape, DType format) {
  static std::map<std::pair<Shape, DType>, Tensor> made;
  Tensor& host = made[{shape, format}];
  if (host.defined()) return host;
  host = Tensor::on_host({shape, format});
  std::mt19937 random(made.size());
  std::vector<float> values(host.count());
  for (float& value : values) value = static_cast<float>(random() % 2001) / 4000 - 0.25f;
  quant::encode(format, values, host.host_data());
  return host;
}

class FormatWeights final : public WeightSource {
 public:
  FormatWeights(Backend& backend, const DecoderOptions& options) : backend_(backend), options_(options) {}

  bool has(const std::string& /*name*/) const override { return false; }
  Tensor constant(const std::vector<float>& values) override {
    return Tensor::from(values, {std::ssize(values)}, backend_);
  }

  Tensor load(const WeightRequest& request) override {
    if (request.use == WeightUse::values) return constant(std::vector<float>(request.shape[0], 1));
    Tensor host = random_matrix(request.shape, options_.format);
    if (request.use == WeightUse::table && options_.poisoned) {
      std::vector<float> values = host.read<float>();
      values[*options_.poisoned * options_.hidden] = std::nanf("");
      host = Tensor::on_host({request.shape});
      host.write(values);
    }
    return backend_.load_weight(host, {.use = request.use});
  }

 private:
  Backend& backend_;
  DecoderOptions options_;
};

class LlamaLikeBlock final : public Block {
 public:
  LlamaLikeBlock(const Weights& weights, int64_t hidden, int64_t index, int64_t window)
      : norm_(Norm::rms(weights, hidden, 1e-5f)),
        attention_(weights, {.hidden = hidden,
                             .heads = 4,
                             .kv_heads = 2,
                             .head_width = hidden / 4,
                             .window = window,
                             .rope = Rope(weights, {.width = hidden / 4}),
                             .cache = index}),
        mlp_(weights, {.hidden = hidden, .intermediate = hidden}) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const Tensor h = x + attention_(norm_(x), batch);
    return h + mlp_(norm_(h), batch);
  }
  CacheSpec cache_spec() const override { return attention_.cache_spec(); }

 private:
  Norm norm_;
  Attention attention_;
  GatedMlp mlp_;
};

/// A convolution along the sequence, whose last inputs are its state.
class RecurrentBlock final : public Block {
 public:
  RecurrentBlock(Backend& backend, int64_t hidden, int64_t index)
      : weight_(random_matrix({hidden, taps}, DType::f32).to(backend)), index_(index) {}

  Tensor forward(const Tensor& x, const Batch& batch) const override {
    const StateSlots slots = {batch.sequence_starts, batch.state_sources, batch.state_destinations};
    return x + causal_convolution(x, {.weight = weight_}, batch.states[index_][0], slots) * 4;
  }
  StateSpec state_spec() const override { return {.parts = {{taps - 1, weight_.size(0)}}}; }

 private:
  static constexpr int64_t taps = 4;

  Tensor weight_;
  int64_t index_;
};

using Rule = std::function<bool(const std::vector<TokenId>&, TokenId)>;

class RuleConstraint final : public Constraint, public ConstraintState {
 public:
  explicit RuleConstraint(Rule rule) : rule_(std::move(rule)) {}

  std::unique_ptr<ConstraintState> start() const override { return clone(); }
  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<RuleConstraint>(*this); }
  bool may_end() const override { return true; }

  void fill_mask(std::span<uint32_t> mask) override {
    std::ranges::fill(mask, 0);
    for (TokenId id = 0; id < std::min<int64_t>(64, 32 * std::ssize(mask)); ++id) {
      if (rule_(output_, id)) mask[id / 32] |= 1U << (id % 32);
    }
  }

  void accept(TokenId id) override {
    if (!rule_(output_, id)) throw Error(ErrorKind::invalid_argument, "the rule forbids that token");
    output_.push_back(id);
  }

 private:
  Rule rule_;
  std::vector<TokenId> output_;
};

}  // namespace

std::shared_ptr<const Constraint> constraint_of(Rule rule) { return std::make_shared<RuleConstraint>(std::move(rule)); }

LoadedModel CacheKind::model() const {
  return with_text(random_decoder(chat_model().backend, options),
                   [](TextConfig& text) { text.tokenizer = chat_model().text->tokenizer; });
}

const LoadedModel& chat_model() {
  static const LoadedModel model = load_model(fixture("models/chat").string(), {.device = {.threads = 1}});
  return model;
}

LoadedModel with_text(LoadedModel model, const std::function<void(TextConfig&)>& change) {
  TextConfig text = *model.text;
  change(text);
  model.text = std::make_shared<TextConfig>(std::move(text));
  return model;
}

LoadedModel table_model(const std::vector<std::vector<float>>& table, int64_t context) {
  std::vector<float> values;
  for (const std::vector<float>& row : table) values.insert(values.end(), row.begin(), row.end());
  const std::shared_ptr<Backend>& backend = chat_model().backend;
  return {
      .model = std::make_shared<TableModel>(Tensor::from(values, {std::ssize(table), std::ssize(table[0])}, *backend)),
      .text = std::make_shared<TextConfig>(),
      .backend = backend,
      .name = "table",
      .context = context};
}

LoadedModel scripted_model(const std::vector<TokenId>& script) {
  const int64_t vocabulary = chat_model().model->vocabulary();
  std::vector<std::vector<float>> table(vocabulary, std::vector<float>(vocabulary));
  for (size_t i = 1; i < script.size(); ++i) table[script[i - 1]][script[i]] = 1;
  return with_text(table_model(table), [](TextConfig& text) {
    text = *chat_model().text;
    text.sampling = {};
  });
}

LoadedModel random_decoder(const std::shared_ptr<Backend>& backend, const DecoderOptions& options) {
  FormatWeights source(*backend, options);
  const Weights weights(source);
  std::vector<std::unique_ptr<Block>> blocks;
  for (int64_t layer = 0; layer < options.layers; ++layer) {
    blocks.push_back(std::make_unique<LlamaLikeBlock>(weights, options.hidden, layer, layer == 0 ? options.window : 0));
  }
  if (options.recurrent) blocks.push_back(std::make_unique<RecurrentBlock>(*backend, options.hidden, options.layers));
  Decoder::Parts parts = {
      .tokens = TokenLayers::load(weights, weights, {.vocabulary = options.vocabulary, .hidden = options.hidden}),
      .blocks = std::move(blocks),
      .norm = Norm::rms(weights, options.hidden, 1e-5f)};
  return {.model = std::make_shared<Decoder>(std::move(parts)),
          .text = std::make_shared<TextConfig>(),
          .backend = backend,
          .name = "random",
          .context = 384};
}

std::vector<TokenId> random_ids(int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<TokenId> ids(count);
  for (TokenId& id : ids) id = static_cast<TokenId>(1 + random() % (decoder_vocabulary - 1));
  return ids;
}

}  // namespace treadle::testing

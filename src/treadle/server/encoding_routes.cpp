// Embeddings and reranking.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/base64.h"
#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/server/dialects/shared.h"
#include "treadle/server/routes.h"

namespace treadle::server {
namespace {

using Object = Json::Object;
using Vector = std::vector<float>;

constexpr size_t most_inputs = 2048;
constexpr size_t inputs_per_turn = 16;  // then the engines get a step

/// Encodes a few inputs at a time into one row each.
class EncodingJob : public Job {
 public:
  struct Setup {
    size_t inputs = 0;
    std::function<Embeddings(Encoder&, size_t first, size_t count)> encode;
    std::function<Json(Embeddings&)> spell;  // on the listener's thread
  };

  EncodingJob(const RouteInput& input, ServedModel& model, Setup setup)
      : call_(input.call),
        model_(model),
        places_(model.reserve(1, input.services.options.max_queue)),
        setup_(std::move(setup)) {
    if (setup_.inputs > most_inputs) {
      fail(ErrorKind::limit, "The request has {} inputs, but the limit is {}.", setup_.inputs, most_inputs);
    }
  }

  bool advance() override {
    if (call_->has_ended()) return false;
    const size_t first = rows_.vectors.size();
    try {
      Embeddings part = setup_.encode(model_.encoder(), first, std::min(inputs_per_turn, setup_.inputs - first));
      for (Vector& row : part.vectors) rows_.vectors.push_back(std::move(row));
      rows_.tokens += part.tokens;
    } catch (...) {
      const HttpError error = http_error(std::current_exception());
      const std::string where = first > 0 ? formatted("After the first {} inputs: ", first) : "";
      call_->post_failure(std::make_exception_ptr(HttpError(error.status(), where + error.what())));
      return false;
    }
    if (rows_.vectors.size() < setup_.inputs) return true;
    places_.reset();
    call_->post([call = call_, rows = std::move(rows_), spell = setup_.spell, &model = model_]() mutable {
      call->send(json_response(spell(rows)), formatted("{}: {} tokens in", model.name(), rows.tokens));
    });
    return false;
  }

 private:
  std::shared_ptr<Call> call_;
  ServedModel& model_;
  std::shared_ptr<void> places_;
  Setup setup_;
  Embeddings rows_;
};

void submit(const RouteInput& input, ServedModel& model, EncodingJob::Setup setup) {
  input.services.compute.submit(std::make_unique<EncodingJob>(input, model, std::move(setup)));
}

/// The first values, scaled back to length 1.
void shorten(Vector& vector, size_t dimensions) {
  if (dimensions == vector.size()) return;
  vector.resize(dimensions);
  const float length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0F));
  for (float& value : vector) value = length > 0 ? value / length : 0;
}

template <class Item>
auto encoder_of(const std::vector<Input>& inputs, EncoderOptions options) {
  std::vector<Item> items;
  for (const Input& input : inputs) {
    if (!std::holds_alternative<Item>(input)) fail(ErrorKind::invalid_argument, "input mixes texts and token ids.");
    items.push_back(std::get<Item>(input));
  }
  return [items = std::move(items), options](Encoder& encoder, size_t first, size_t count) {
    return encoder.embed(std::span(items).subspan(first, count), options);
  };
}

void embed(const RouteInput& input, std::string_view key, std::function<Json(const std::string&, Embeddings&)> spell) {
  const std::vector<Input> inputs = read_inputs(input.request, key);
  const EncoderOptions options = {.truncate = input.request.flag("truncate").value_or(false)};
  input.request.find("dimensions");
  ServedModel& model = input.model(Skill::embedding);
  const int64_t width = model.encoder().dimensions();
  const int64_t dimensions = input.request.integer("dimensions", 1, width).value_or(width);

  EncodingJob::Setup setup = {.inputs = inputs.size()};
  if (std::holds_alternative<std::string>(inputs[0])) {
    setup.encode = encoder_of<std::string>(inputs, options);
  } else {
    setup.encode = encoder_of<std::vector<TokenId>>(inputs, options);
  }
  setup.spell = [&model, dimensions, spell = std::move(spell)](Embeddings& embeddings) {
    for (Vector& vector : embeddings.vectors) shorten(vector, dimensions);
    return spell(model.name(), embeddings);
  };
  submit(input, model, std::move(setup));
}

Json usage(const Embeddings& rows) { return Object{{"prompt_tokens", rows.tokens}, {"total_tokens", rows.tokens}}; }

std::vector<std::string> read_documents(Fields& request) {
  std::vector<std::string> documents;
  for (const Json& document : request.at("documents").array("documents")) {
    const std::string path = formatted("documents[{}]", documents.size());
    documents.push_back(document.is_object() ? Fields(document, path).required_text("text") : document.string(path));
  }
  if (documents.empty()) request.reject("documents", "is an empty list.");
  return documents;
}

}  // namespace

void openai_embeddings(const RouteInput& input) {
  const bool packs = input.request.word("encoding_format", {"float", "base64"}) == "base64";
  embed(input, "input", [packs](const std::string& model, const Embeddings& embeddings) {
    Json::Array data;
    for (const Vector& vector : embeddings.vectors) {
      Json values = packs ? to_base64({reinterpret_cast<const char*>(vector.data()), vector.size() * sizeof(float)})
                          : Json::array_of(vector);
      data.emplace_back(Object{{"object", "embedding"}, {"index", data.size()}, {"embedding", std::move(values)}});
    }
    return Object{{"object", "list"}, {"model", model}, {"data", std::move(data)}, {"usage", usage(embeddings)}};
  });
}

void ollama_embed(const RouteInput& input) {
  embed(input, "input", [start_ms = input.call->arrival_ms()](const std::string& model, const Embeddings& embeddings) {
    Json::Array rows;
    for (const Vector& vector : embeddings.vectors) rows.push_back(Json::array_of(vector));
    return Object{{"model", model},
                  {"embeddings", std::move(rows)},
                  {"total_duration", std::llround((now_ms() - start_ms) * 1e6)},
                  {"load_duration", 0},
                  {"prompt_eval_count", embeddings.tokens}};
  });
}

void ollama_embedding(const RouteInput& input) {
  input.request.required_text("prompt");
  embed(input, "prompt", [](const std::string& /*model*/, const Embeddings& embeddings) {
    return Object{{"embedding", Json::array_of(embeddings.vectors[0])}};
  });
}

void rerank(const RouteInput& input) {
  Fields& request = input.request;
  const std::string query = request.required_text("query");
  const auto documents = std::make_shared<const std::vector<std::string>>(read_documents(request));
  const size_t kept = std::min<size_t>(request.integer("top_n", 1).value_or(most_inputs), documents->size());
  const bool echoes = request.flag("return_documents").value_or(true);
  const EncoderOptions options = {.truncate = request.flag("truncate").value_or(false)};
  request.refuse({"max_tokens_per_doc", "max_chunks_per_doc", "rank_fields"});
  ServedModel& model = input.model(Skill::ranking);

  const auto score = [query, documents, options](Encoder& encoder, size_t first, size_t count) {
    const Ranking ranking = encoder.rerank(query, std::span(*documents).subspan(first, count), options);
    Embeddings rows = {.tokens = ranking.tokens};
    for (const float value : ranking.scores) rows.vectors.push_back({value});
    return rows;
  };
  const auto spell = [&model, documents, kept, echoes](const Embeddings& rows) {
    std::vector<size_t> order(rows.vectors.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](size_t index) { return std::pair(-rows.vectors[index][0], index); });
    Json::Array results;
    for (const size_t index : std::span(order).first(kept)) {
      results.emplace_back(Object{{"index", index}, {"relevance_score", rows.vectors[index][0]}});
      if (echoes) results.back().set("document", Object{{"text", (*documents)[index]}});
    }
    return Object{{"model", model.name()}, {"results", std::move(results)}, {"usage", usage(rows)}};
  };
  submit(input, model, {.inputs = documents->size(), .encode = score, .spell = spell});
}

}  // namespace treadle::server

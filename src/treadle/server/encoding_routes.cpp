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
constexpr size_t most_query_bytes = 32 << 20;  // over all documents, since it is tokenized with each

using Spell = std::function<Json(Encoded&)>;  // on the listener's thread

class EncodingJob : public Job {
 public:
  EncodingJob(const RouteInput& input, ServedModel& model, EncodingRequest request, Spell spell)
      : call_(input.call),
        model_(model),
        places_(model.reserve(1, input.services.options.max_queue)),
        request_(std::move(request)),
        spell_(std::move(spell)) {}

  bool advance() override {
    if (call_->has_ended()) return false;  // dropping an encoding cancels it
    try {
      if (!encoding_) encoding_ = model_.engine().encode(std::move(request_));
      if (!encoding_->finished()) return true;
      places_.reset();
      call_->post([call = call_, rows = encoding_->wait(), spell = spell_, &model = model_]() mutable {
        call->send(json_response(spell(rows)), formatted("{}: {} tokens in", model.name(), rows.tokens));
      });
    } catch (...) {
      call_->post_failure(own_failure(std::current_exception()));
    }
    return false;
  }

 private:
  std::shared_ptr<Call> call_;
  ServedModel& model_;
  std::shared_ptr<void> places_;
  EncodingRequest request_;
  Spell spell_;
  std::optional<Encoding> encoding_;
};

void check_count(size_t inputs) {
  if (inputs > most_inputs) {
    fail(ErrorKind::limit, "The request has {} inputs, but the limit is {}.", inputs, most_inputs);
  }
}

void submit(const RouteInput& input, ServedModel& model, EncodingRequest request, Spell spell) {
  input.services.compute.submit(std::make_unique<EncodingJob>(input, model, std::move(request), std::move(spell)));
}

/// The first values, scaled back to length 1.
void shorten(Vector& vector, size_t dimensions) {
  if (dimensions == vector.size()) return;
  vector.resize(dimensions);
  const float length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0F));
  for (float& value : vector) value = length > 0 ? value / length : 0;
}

template <class Item>
std::vector<Item> items_of(const std::vector<Input>& inputs) {
  std::vector<Item> items;
  for (const Input& input : inputs) {
    if (!std::holds_alternative<Item>(input)) fail(ErrorKind::invalid_argument, "input mixes texts and token ids.");
    items.push_back(std::get<Item>(input));
  }
  return items;
}

void embed(const RouteInput& input, std::string_view key, std::function<Json(const std::string&, Encoded&)> spell) {
  const std::vector<Input> inputs = read_inputs(input.request, key);
  check_count(inputs.size());
  const EncoderOptions options = {.truncate = input.request.flag("truncate").value_or(false)};
  input.request.find("dimensions");
  ServedModel& model = input.model(Skill::embedding);
  const LoadedModel& loaded = model.engine().model();
  const int64_t width = loaded.text->encoder->dimensions();
  const int64_t dimensions = input.request.integer("dimensions", 1, width).value_or(width);

  EncodingRequest request = std::holds_alternative<std::string>(inputs[0])
                                ? embedding_request(loaded, items_of<std::string>(inputs), options)
                                : embedding_request(loaded, items_of<std::vector<TokenId>>(inputs), options);
  submit(input, model, std::move(request), [&model, dimensions, spell = std::move(spell)](Encoded& embeddings) {
    for (Vector& vector : embeddings.vectors) shorten(vector, dimensions);
    return spell(model.name(), embeddings);
  });
}

Json usage(const Encoded& rows) { return Object{{"prompt_tokens", rows.tokens}, {"total_tokens", rows.tokens}}; }

std::vector<std::string> read_documents(Fields& request) {
  std::vector<std::string> documents;
  for (const Json& document : request.at("documents").array("documents")) {
    const std::string path = formatted("documents[{}]", documents.size());
    documents.push_back(document.is_object() ? Fields(document, path).required_text("text") : document.string(path));
  }
  if (documents.empty()) request.reject("documents", "is an empty list.");
  check_count(documents.size());
  return documents;
}

}  // namespace

void openai_embeddings(const RouteInput& input) {
  const bool packs = input.request.word("encoding_format", {"float", "base64"}) == "base64";
  embed(input, "input", [packs](const std::string& model, const Encoded& embeddings) {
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
  embed(input, "input", [start_ms = input.call->arrival_ms()](const std::string& model, const Encoded& embeddings) {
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
  embed(input, "prompt", [](const std::string& /*model*/, const Encoded& embeddings) {
    return Object{{"embedding", Json::array_of(embeddings.vectors[0])}};
  });
}

void rerank(const RouteInput& input) {
  Fields& request = input.request;
  const std::string query = request.required_text("query");
  const auto documents = std::make_shared<const std::vector<std::string>>(read_documents(request));
  if (query.size() * documents->size() > most_query_bytes) {
    fail(ErrorKind::limit, "A query of {} bytes for each of {} documents is more than the limit of {} in all.",
         with_commas(std::ssize(query)), with_commas(std::ssize(*documents)), readable_bytes(most_query_bytes));
  }
  const size_t kept = std::min<size_t>(request.integer("top_n", 1).value_or(most_inputs), documents->size());
  const bool echoes = request.flag("return_documents").value_or(true);
  const EncoderOptions options = {.truncate = request.flag("truncate").value_or(false)};
  request.refuse({"max_tokens_per_doc", "max_chunks_per_doc", "rank_fields"});
  ServedModel& model = input.model(Skill::ranking);

  const auto spell = [&model, documents, kept, echoes](const Encoded& logits) {
    const Ranking ranking = ranking_of(model.engine().model(), logits);
    Json::Array results;
    for (const size_t index : std::span(ranking.order).first(kept)) {
      results.emplace_back(Object{{"index", index}, {"relevance_score", ranking.scores[index]}});
      if (echoes) results.back().set("document", Object{{"text", (*documents)[index]}});
    }
    return Object{{"model", model.name()}, {"results", std::move(results)}, {"usage", usage(logits)}};
  };
  submit(input, model, ranking_request(model.engine().model(), query, *documents, options), spell);
}

}  // namespace treadle::server

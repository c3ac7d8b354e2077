// What can be said of the models without computing: lists, descriptions and tokens.
#include <charconv>

#include "treadle/base/format.h"
#include "treadle/server/dialects/shared.h"
#include "treadle/server/routes.h"

namespace treadle::server {
namespace {

using Object = Json::Object;

/// An entry for each name, alias and adapter of each model. Clients choose the first, so a lone adapter comes first.
template <class Describe>
Json::Array entries(Catalog& catalog, Describe describe) {
  Json::Array list;
  for (const ServedModel& model : catalog.models()) {
    const bool adapter_leads = model.adapters().size() == 1;
    if (!adapter_leads) list.push_back(describe(model, model.name()));
    for (const std::string& adapter : model.adapters()) list.push_back(describe(model, adapter));
    if (adapter_leads) list.push_back(describe(model, model.name()));
    for (const std::string& alias : model.aliases()) list.push_back(describe(model, alias));
  }
  return list;
}

/// In Ollama's words.
Json capabilities(const ServedModel& model) {
  if (model.skill() == Skill::predicting) return Json::Array{"predict"};
  if (model.skill() != Skill::generating)
    return Json::Array{model.skill() == Skill::embedding ? "embedding" : "rerank"};
  Json::Array list = {"completion", "tools"};
  if (model.prompter().format().reasons()) list.emplace_back("thinking");
  return list;
}

/// With the members that OpenAI's clients need, and Anthropic's.
Json model_json(const ServedModel& model, const std::string& name, int64_t started) {
  return Object{{"id", name},
                {"object", "model"},
                {"created", started},
                {"owned_by", "treadle"},
                {"type", "model"},
                {"display_name", name},
                {"lifecycle", "active"},
                {"created_at", timestamp(started)},
                {"max_model_len", model.context()},
                {"skills", capabilities(model)}};
}

Json ollama_details() {
  return Object{{"format", "treadle"}, {"family", "treadle"}, {"families", Json::Array{"treadle"}}};
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(&text[i + 1], &text[i + 2] + 1, byte, 16).ptr == &text[i + 2] + 1;
    result += is_escape ? static_cast<char>(byte) : text[i];
    i += is_escape ? 2 : 0;
  }
  return result;
}

}  // namespace

void list_models(const RouteInput& input) {
  const Json::Array data = entries(input.services.catalog, [&](const ServedModel& model, const std::string& name) {
    return model_json(model, name, input.services.started);
  });
  input.respond(Object{{"object", "list"},
                       {"data", data},
                       {"has_more", false},
                       {"first_id", data.front().at("id")},
                       {"last_id", data.back().at("id")}});
}

void describe_model(const RouteInput& input) {
  const std::string name = percent_decoded(input.path.substr(std::string_view("/v1/models/").size()));
  const ServedModel& model = input.services.catalog.find(name, Skill::any);
  const std::string adapter = model.adapter_for(name);
  input.respond(model_json(model, adapter.empty() ? model.name() : adapter, input.services.started));
}

void ollama_tags(const RouteInput& input) {
  const auto describe = [&](const ServedModel& model, const std::string& name) -> Json {
    return Object{{"name", name},
                  {"model", name},
                  {"modified_at", timestamp(input.services.started)},
                  {"size", 0},
                  {"digest", formatted("{:064x}", std::hash<std::string>()(model.name() + model.adapter_for(name)))},
                  {"details", ollama_details()},
                  {"context_length", model.context()}};
  };
  input.respond(Object{{"models", entries(input.services.catalog, describe)}});
}

void ollama_show(const RouteInput& input) {
  const auto older_name = input.request.text("name");
  const ServedModel& model = older_name ? input.services.catalog.find(older_name, Skill::any) : input.model(Skill::any);
  input.respond(Object{{"modified_at", timestamp(input.services.started)},
                       {"details", ollama_details()},
                       {"model_info", Object{{"general.architecture", "treadle"},
                                             {"general.basename", model.name()},
                                             {"treadle.context_length", model.context()},
                                             {"treadle.vocab_size", model.tokenizer().size()}}},
                       {"capabilities", capabilities(model)}});
}

void tokenize(const RouteInput& input) {
  Fields& request = input.request;
  std::vector<TokenId> ids;
  const ServedModel* model = nullptr;
  if (request.find("messages") != nullptr) {
    const Task task = read_openai_chat(request).task;
    model = &input.model(Skill::generating);
    ids = model->tokenizer().encode(model->prompter().render(*task.conversation), {.add_special = false});
  } else {
    // vLLM's names, or llama.cpp's, each with its own default.
    const bool has_content = request.find("content") != nullptr;
    const std::string& text = request.required_text(has_content ? "content" : "prompt");
    const bool special =
        request.flag("add_special").value_or(request.flag("add_special_tokens").value_or(!has_content));
    model = &input.model(Skill::any);
    ids = model->tokenizer().encode(text, {.add_special = special});
  }
  input.respond(Object{{"tokens", Json::array_of(ids)}, {"count", ids.size()}, {"max_model_len", model->context()}});
}

void detokenize(const RouteInput& input) {
  const Json::Array& given = input.request.at("tokens").array("tokens");
  const Tokenizer& tokenizer = input.model(Skill::any).tokenizer();
  std::vector<TokenId> ids;
  for (const Json& item : given) {
    const int64_t id = item.integer("Each of tokens");
    if (id < 0 || id >= tokenizer.size()) {
      input.request.reject("tokens", formatted("has {}, but ids go from 0 to {}.", id, tokenizer.size() - 1));
    }
    ids.push_back(static_cast<TokenId>(id));
  }
  const std::string text = tokenizer.decode(ids);
  input.respond(Object{{"prompt", text}, {"content", text}});
}

}  // namespace treadle::server

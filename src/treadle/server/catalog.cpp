#include "treadle/server/catalog.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/server/http/message.h"

namespace treadle::server {
namespace {

std::string_view without_suffix(std::string_view text, std::string_view suffix) {
  return text.ends_with(suffix) ? text.substr(0, text.size() - suffix.size()) : text;
}

/// Case does not count, nor does the tag that Ollama's clients add.
bool same_name(std::string_view a, std::string_view b) {
  return lower_case(without_suffix(a, ":latest")) == lower_case(without_suffix(b, ":latest"));
}

const std::string* find_name(std::span<const std::string> names, std::string_view name) {
  const auto found = std::ranges::find_if(names, [&](const std::string& one) { return same_name(one, name); });
  return found == names.end() ? nullptr : &*found;
}

bool is_named(const ServedModel& model, std::string_view name) {
  return same_name(model.name(), name) || find_name(model.aliases(), name) || find_name(model.adapters(), name);
}

/// "SmolLM2-135M" of "owner/SmolLM2-135M", and "model" of "folder/model.gguf".
std::string_view last_part(std::string_view name) {
  name = without_suffix(name, "/");
  return without_suffix(without_suffix(name.substr(name.rfind('/') + 1), ".gguf"), ".apr");
}

bool has_file_name(const ServedModel& model, std::string_view name) {
  return same_name(last_part(model.name()), without_suffix(name, ".gguf"));
}

std::string names_of(const ServedModel& model) {
  std::string list = model.name();
  for (const std::string& adapter : model.adapters()) list += ", " + adapter;
  return list;
}

HttpError unknown_name(const std::string& name, const std::string& known) {
  return {404, formatted("No model is named \"{}\". This server has {}.", name.substr(0, 200), known),
          "model_not_found"};
}

const char* describe(Skill skill) {
  if (skill == Skill::generating) return "generate text";
  if (skill == Skill::predicting) return "predict from a table's rows";
  return skill == Skill::embedding ? "make embeddings" : "rank documents";
}

}  // namespace

ServedModel::ServedModel(Engine engine, std::vector<std::string> aliases)
    : name_(engine.model().name), aliases_(std::move(aliases)), engine_(std::move(engine)) {
  const TextConfig& text = *engine_->model().text;
  if (!text.tokenizer) fail(ErrorKind::unsupported, "{} has no tokenizer, so it cannot be served.", name_);
  if (text.encoder && text.encoder->labels.size() > 1) {
    fail(ErrorKind::unsupported, "{} classifies into {} labels, but a server only embeds, or ranks by one label.",
         name_, text.encoder->labels.size());
  }
  for (const std::string& adapter : adapters()) {
    if (same_name(adapter, name_) || find_name(aliases_, adapter) || find_name(adapters(), adapter) != &adapter) {
      fail(ErrorKind::invalid_argument, "Two models or adapters are named {}. Rename the adapter's folder.", adapter);
    }
  }
  if (!text.encoder) prompter_.emplace(text, name_);
  publish_stats();
}

ServedModel::ServedModel(std::string name, std::shared_ptr<const ml::TableModel> model,
                         std::vector<std::string> aliases)
    : name_(std::move(name)), aliases_(std::move(aliases)), table_model_(std::move(model)) {}

std::span<const std::string> ServedModel::adapters() const {
  if (skill() != Skill::generating) return {};  // an encoder always uses its one
  return engine_->model().adapters;
}

std::string ServedModel::adapter_for(const std::optional<std::string>& name) const {
  const std::string given = name.value_or("");
  if (adapters().empty() || same_name(name_, given)) return "";
  if (const std::string* adapter = find_name(adapters(), given)) return *adapter;
  if (!given.empty() && has_file_name(*this, given)) return "";
  if (adapters().size() == 1) return adapters()[0];
  if (given.empty() || find_name(aliases_, given)) return "";
  throw unknown_name(given, names_of(*this));
}

Skill ServedModel::skill() const {
  if (table_model_) return Skill::predicting;
  const std::optional<EncoderConfig>& encoder = engine_->model().text->encoder;
  if (!encoder) return Skill::generating;
  return encoder->labels.empty() ? Skill::embedding : Skill::ranking;
}

const Tokenizer& ServedModel::tokenizer() const {
  if (table_model_) throw HttpError(400, formatted("{} is a model of tables. It has no tokens.", name_));
  return *engine_->model().text->tokenizer;
}

int64_t ServedModel::context() const { return engine_ ? engine_->model().context : 0; }

EngineStats ServedModel::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void ServedModel::publish_stats() {
  const EngineStats stats = engine_->stats();
  const std::lock_guard lock(mutex_);
  stats_ = stats;
}

std::shared_ptr<void> ServedModel::reserve(int64_t sequences, int64_t most_waiting) {
  const int64_t most = (engine_ ? stats().capacity_sequences : 1) + most_waiting;
  if (sequences > most) {
    throw HttpError(400,
                    formatted("The request asks for {} sequences, but {} can run or wait at once.", sequences, most));
  }
  const int64_t held = reserved_ += sequences;
  std::shared_ptr<void> places(nullptr, [this, sequences](void* /*nothing*/) { reserved_ -= sequences; });
  if (held > most) {
    throw HttpError(503,
                    formatted("The queue of {} is full: --max-queue lets {} wait. Try again.", name_, most_waiting));
  }
  return places;
}

void Catalog::check_last() {
  std::vector<std::string> names = models_.back().aliases();
  names.push_back(models_.back().name());
  names.insert(names.end(), models_.back().adapters().begin(), models_.back().adapters().end());
  for (const std::string& name : names) {
    if (std::ranges::count_if(models_, [&](const ServedModel& model) { return is_named(model, name); }) > 1) {
      models_.pop_back();
      fail(ErrorKind::invalid_argument, "Two models are named {}.", name);
    }
  }
}

std::string Catalog::names() const { return joined(models_, ", ", names_of); }

ServedModel& Catalog::find(const std::optional<std::string>& name, Skill skill) {
  const auto only = [&](auto matches) {
    return std::ranges::count_if(models_, matches) == 1 ? &*std::ranges::find_if(models_, matches) : nullptr;
  };
  ServedModel* found = &models_.front();
  if (models_.size() > 1 && name.value_or("").empty()) {
    found = only([&](const ServedModel& model) { return model.skill() == skill; });
    if (found == nullptr) throw HttpError(400, formatted("model is missing. This server has {}.", names()));
  } else if (models_.size() > 1) {
    found = only([&](const ServedModel& model) { return is_named(model, *name); });
    if (found == nullptr) found = only([&](const ServedModel& model) { return has_file_name(model, *name); });
    if (found == nullptr) throw unknown_name(*name, names());
  }
  if (skill != Skill::any && found->skill() != skill) {
    throw HttpError(
        400, formatted("{} is a model to {}. It cannot {}.", found->name(), describe(found->skill()), describe(skill)));
  }
  return *found;
}

}  // namespace treadle::server

#pragma once

#include <atomic>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "treadle/chat/prompter.h"
#include "treadle/engine/engine.h"

namespace treadle::ml {
class TableModel;
}

namespace treadle::server {

/// What a route needs of a model.
enum class Skill { any, generating, embedding, ranking, predicting };

/// One model of a server. Its engine computes only on the compute thread.
class ServedModel {
 public:
  ServedModel(Engine engine, std::vector<std::string> aliases);
  ServedModel(std::string name, std::shared_ptr<const ml::TableModel> model, std::vector<std::string> aliases);

  const std::string& name() const { return name_; }
  const std::vector<std::string>& aliases() const { return aliases_; }
  /// Each is a name that a request may give as its model.
  std::span<const std::string> adapters() const;
  /// The adapter for a request that gives this name, or an empty one for none. The model's own name means none. A lone
  /// adapter answers to any other, and among several an unknown name is an HttpError.
  std::string adapter_for(const std::optional<std::string>& name) const;
  Skill skill() const;
  /// A model of tables has no tokenizer, which is an HttpError, and a context of 0.
  const Tokenizer& tokenizer() const;
  int64_t context() const;

  /// These three are for any but a model of tables.
  Engine& engine() { return *engine_; }
  /// As of the last `publish_stats`, for any thread.
  EngineStats stats() const;
  void publish_stats();

  /// For a model that generates.
  const chat::Prompter& prompter() const { return *prompter_; }
  /// For any thread.
  const ml::TableModel& table_model() const { return *table_model_; }

  /// Holds places for that many sequences while it lives. Where too many would wait, it is an HttpError.
  std::shared_ptr<void> reserve(int64_t sequences, int64_t most_waiting);

 private:
  std::string name_;
  std::vector<std::string> aliases_;
  std::optional<Engine> engine_;
  std::optional<chat::Prompter> prompter_;
  std::shared_ptr<const ml::TableModel> table_model_;

  mutable std::mutex mutex_;
  EngineStats stats_;
  std::atomic<int64_t> reserved_ = 0;
};

/// The models of a server. A request only ever chooses among these: its `model` is never a path to open.
class Catalog {
 public:
  /// Takes the arguments of a ServedModel. A name that is taken is an error.
  template <class... Arguments>
  ServedModel& add(Arguments&&... arguments) {
    models_.emplace_back(std::forward<Arguments>(arguments)...);
    check_last();
    return models_.back();
  }

  /// The model of this name, alias or file name, or an HttpError. A lone model answers to any name, and without a name
  /// the only model with the skill does.
  ServedModel& find(const std::optional<std::string>& name, Skill skill);

  std::list<ServedModel>& models() { return models_; }

 private:
  void check_last();
  std::string names() const;

  std::list<ServedModel> models_;
};

}  // namespace treadle::server

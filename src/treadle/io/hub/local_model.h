#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "treadle/io/hub.h"
#include "treadle/io/hub/cache.h"
#include "treadle/io/hub/selection.h"

namespace treadle::hub {

/// What a name stands for in one cached commit, whether or not its files have arrived.
class LocalModel {
 public:
  LocalModel(const Name& name, Snapshot snapshot);

  const Snapshot& snapshot() const { return snapshot_; }
  const Selection& selection() const { return selection_; }

  /// The folder, or the first GGUF file.
  std::filesystem::path path() const;
  /// The configuration and the GGUF parts, or the safetensors file or index.
  std::vector<std::string> first_files(HubFiles files) const;
  /// Safetensors shards are among them once their index has arrived.
  std::vector<std::string> needed_files(HubFiles files) const;
  /// All the needed files. Where the index is damaged, every shard counts, so that the model can still be removed.
  std::vector<std::string> owned_files() const;
  bool is_complete(HubFiles files) const;

 private:
  Snapshot snapshot_;
  Selection selection_;
};

/// Whether a selection can give what is asked. Text alone needs no weights.
bool suffices(const Selection& selection, HubFiles files);

}  // namespace treadle::hub

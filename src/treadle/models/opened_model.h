// The steps of `load_model`, for those that load a model in another way.
#pragma once

#include <string>
#include <vector>

#include "treadle/models/adapters/adapter.h"
#include "treadle/models/checkpoint_weights.h"
#include "treadle/models/location.h"
#include "treadle/models/placement.h"

namespace treadle {

class StoredModel;

/// A model's files, of which no weight has been read.
struct OpenedModel {
  static OpenedModel open(const std::string& name, const Location& location, const Reporter& reporter);
  static OpenedModel open(const std::string& name, const StoredModel& stored, const Reporter& reporter);

  /// Reads the adapters, checks them and the weights, and settles the context.
  Placement place(const DeviceChoice& device, const LoadOptions& options);
  /// With weights that go to the placement's backend.
  LoadedModel load(const Placement& placement, CheckpointWeights& weights, const Reporter& reporter);

  std::string name;
  Checkpoint checkpoint;
  TextConfig text;
  std::string gguf_name;          // general.architecture, where the tensors have GGUF's names and order
  std::vector<Adapter> adapters;  // once it is placed
};

/// Checks the options first.
DeviceChoice choose_device(const LoadOptions& options);

}  // namespace treadle

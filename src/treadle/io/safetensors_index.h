// Which safetensors files make up a model, in a folder or on the hub.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::io {

inline constexpr std::string_view index_extension = ".safetensors.index.json";

/// Among a model's file names, the index or the single file that stands for its weights.
std::optional<std::string> find_main_safetensors(const std::vector<std::string>& names);

struct SafetensorsIndex {
  std::vector<std::pair<std::string, std::string>> shard_of;  // by tensor name
  std::vector<std::string> shards;                            // sorted; none leaves the index's folder

  static SafetensorsIndex read(const std::filesystem::path& path);
};

}  // namespace treadle::io

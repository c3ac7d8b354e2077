#include "treadle/io/safetensors_index.h"

#include <algorithm>
#include <set>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/weight_file.h"

namespace treadle::io {

std::optional<std::string> find_main_safetensors(const std::vector<std::string>& names) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::ranges::find(names, usual) != names.end()) return usual;
  }
  for (const std::string_view extension : {index_extension, std::string_view(".safetensors")}) {
    const auto fits = [&](const std::string& name) {
      return name.ends_with(extension) && !name.starts_with('.') && name.find('/') == std::string::npos &&
             !SplitName::parse(name, extension);
    };
    if (std::ranges::count_if(names, fits) == 1) return *std::ranges::find_if(names, fits);
  }
  return std::nullopt;
}

SafetensorsIndex SafetensorsIndex::read(const std::filesystem::path& path) {
  constexpr size_t max_bytes = 64 << 20;
  const std::string source = path.string();
  const WeightFile file(path);
  if (file.bytes().size() > max_bytes) {
    fail(ErrorKind::limit, "{} is larger than the {} that an index may have.", source, readable_bytes(max_bytes));
  }
  const Json json = parse_bounded_json(clean_text(file.bytes(), source), source);
  const Json* map = json.find("weight_map");
  if (map == nullptr || map->object(source + ": weight_map").empty()) {
    fail(ErrorKind::invalid_data, "{} lists no tensors in a weight_map. Download it again.", source);
  }

  SafetensorsIndex index;
  std::set<std::string> shards;
  const std::string what = source + ": each shard in weight_map";
  for (const auto& [tensor, value] : map->object()) {
    const std::string& shard = value.string(what);
    if (shards.insert(shard).second && !stays_inside(shard)) {
      fail(ErrorKind::invalid_data, "{} names the shard \"{}\", which is not a file inside the model's folder.", source,
           printable(shard));
    }
    index.shard_of.emplace_back(tensor, shard);
  }
  index.shards.assign(shards.begin(), shards.end());
  return index;
}

}  // namespace treadle::io

#include "treadle/io/hub/local_model.h"

#include <algorithm>
#include <utility>

#include "treadle/base/error.h"
#include "treadle/io/file_names.h"
#include "treadle/io/safetensors_index.h"

namespace treadle::hub {

LocalModel::LocalModel(const Name& name, Snapshot snapshot)
    : snapshot_(std::move(snapshot)), selection_(select_files(name, snapshot_.paths)) {}

std::filesystem::path LocalModel::path() const {
  return selection_.is_gguf ? snapshot_.folder / selection_.weights[0] : snapshot_.folder;
}

std::vector<std::string> LocalModel::first_files(HubFiles files) const {
  std::vector<std::string> paths = selection_.text;
  if (files == HubFiles::all || selection_.is_gguf) std::ranges::copy(selection_.weights, std::back_inserter(paths));
  return paths;
}

std::vector<std::string> LocalModel::needed_files(HubFiles files) const {
  std::vector<std::string> paths = first_files(files);
  if (!paths.empty() && paths.back().ends_with(io::index_extension) && snapshot_.has(paths.back())) {
    std::ranges::copy(io::SafetensorsIndex::read(snapshot_.folder / paths.back()).shards, std::back_inserter(paths));
  }
  return paths;
}

std::vector<std::string> LocalModel::owned_files() const {
  try {
    return needed_files(HubFiles::all);
  } catch (const Error&) {
    std::vector<std::string> paths = selection_.text;
    std::ranges::copy_if(snapshot_.paths, std::back_inserter(paths), [&](const std::string& path) {
      return path == selection_.weights[0] || io::SplitName::parse(path, ".safetensors");
    });
    return paths;
  }
}

bool LocalModel::is_complete(HubFiles files) const {
  const auto has = [&](const std::string& path) { return snapshot_.has(path); };
  // Without a listing, nothing shows which files were never fetched, so those that every model has are required.
  const bool lacks_basics =
      snapshot_.listing.empty() && !selection_.is_gguf && !(has("config.json") && has("tokenizer.json"));
  return suffices(selection_, files) && !lacks_basics &&
         std::ranges::all_of(files == HubFiles::all ? owned_files() : needed_files(files), has);
}

bool suffices(const Selection& selection, HubFiles files) {
  return selection.problem.empty() || (files == HubFiles::text && !selection.text.empty());
}

}  // namespace treadle::hub

#include "treadle/io/hub/cache.h"

#include <algorithm>
#include <fstream>
#include <set>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub/name.h"

namespace treadle::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view folder_prefix = "models--";

/// The files and links at any depth below a folder, relative to it.
std::vector<std::string> files_below(const fs::path& folder) {
  std::vector<std::string> paths;
  if (!fs::is_directory(folder)) return paths;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_directory()) paths.push_back(entry.path().lexically_relative(folder));
  }
  return paths;
}

std::string commit_in(const fs::path& reference) {
  std::string text;
  std::ifstream(reference) >> text;  // it may be absent, or be another download's temporary file and vanish
  return is_commit(text) ? text : "";
}

/// Returns the bytes freed, which are none for a link.
uint64_t remove_file(const fs::path& path) {
  const uint64_t size = fs::is_regular_file(fs::symlink_status(path)) ? fs::file_size(path) : 0;
  fs::remove(path);
  return size;
}

}  // namespace

bool Snapshot::has(const std::string& path) const { return fs::is_regular_file(folder / path); }

RepositoryCache::RepositoryCache(const fs::path& cache, const std::string& repository) {
  const size_t slash = repository.find('/');
  folder_ = cache / formatted("{}{}--{}", folder_prefix, repository.substr(0, slash), repository.substr(slash + 1));
}

std::vector<std::string> RepositoryCache::repositories(const fs::path& cache) {
  std::vector<std::string> found;
  for (const std::string& folder : io::names_in(cache)) {
    const size_t gap = folder.find("--", folder_prefix.size());
    if (!folder.starts_with(folder_prefix) || gap == std::string::npos) continue;
    const std::string owner = folder.substr(folder_prefix.size(), gap - folder_prefix.size());
    const std::optional<Name> name = Name::try_parse(formatted("{}/{}", owner, folder.substr(gap + 2)));
    if (name && name->tag.empty()) found.push_back(name->repository);
  }
  return found;
}

std::string RepositoryCache::main_commit() const { return commit_in(folder_ / "refs" / "main"); }

void RepositoryCache::set_main_commit(const std::string& commit) const {
  fs::create_directories(folder_ / "refs");
  if (main_commit() != commit) write_file(folder_ / "refs" / "main", commit);
}

std::vector<Snapshot> RepositoryCache::snapshots() const {
  const std::string main = main_commit();
  std::set<std::string> referenced;
  for (const std::string& name : files_below(folder_ / "refs")) referenced.insert(commit_in(folder_ / "refs" / name));

  std::vector<Snapshot> found;
  for (const std::string& commit : io::names_in(folder_ / "snapshots")) {
    if (is_commit(commit) && (commit == main || !referenced.contains(commit))) found.push_back(read_snapshot(commit));
  }
  std::ranges::sort(found, std::greater(), [&](const Snapshot& snapshot) {
    return std::pair(snapshot.commit == main, fs::last_write_time(snapshot.folder));
  });
  return found;
}

Snapshot RepositoryCache::read_snapshot(const std::string& commit) const {
  Snapshot snapshot{.commit = commit, .folder = folder_ / "snapshots" / commit};
  try {
    snapshot.listing = from_cached_tree(Json::read(tree_file(commit)));
    snapshot.paths = paths_in(snapshot.listing);
  } catch (const Error&) {  // a listing only caches the hub's answer, and older clients keep none
    snapshot.paths = files_below(snapshot.folder);
  }
  return snapshot;
}

Snapshot RepositoryCache::add_snapshot(const std::string& commit, const Listing& listing) const {
  for (const char* part : {"blobs", "trees"}) fs::create_directories(folder_ / part);
  fs::create_directories(folder_ / "snapshots" / commit);
  const std::string tree = to_cached_tree(listing).dump(true);
  if (!fs::exists(tree_file(commit)) || read_file(tree_file(commit)) != tree) write_file(tree_file(commit), tree);
  return {.commit = commit, .folder = folder_ / "snapshots" / commit, .listing = listing, .paths = paths_in(listing)};
}

fs::path RepositoryCache::lock_file(const std::string& name) const {
  const fs::path locks = folder_.parent_path() / ".locks" / folder_.filename();
  fs::create_directories(locks);
  return locks / (name + ".lock");
}

void RepositoryCache::link(const Snapshot& snapshot, const std::string& path) const {
  const fs::path place = snapshot.folder / path;
  const fs::path contents = blob(snapshot.listing.at(path));
  fs::create_directories(place.parent_path());
  fs::remove(place);
  std::error_code error;
  fs::create_symlink(contents.lexically_relative(place.parent_path()), place, error);
  if (error) fs::rename(contents, place);  // as huggingface_hub does on a file system that has no links
}

std::optional<uint64_t> RepositoryCache::stored_bytes(const Snapshot& snapshot, const std::string& path) const {
  if (snapshot.has(path)) return fs::file_size(snapshot.folder / path);
  const auto listed = snapshot.listing.find(path);
  if (listed == snapshot.listing.end() || !fs::exists(partial_blob(listed->second))) return std::nullopt;
  return fs::file_size(partial_blob(listed->second));
}

uint64_t RepositoryCache::remove_files(const Snapshot& snapshot, const std::vector<std::string>& paths) const {
  uint64_t freed = 0;
  std::set<fs::path> blobs;  // names only, so that a link that leads elsewhere deletes nothing there
  for (const std::string& path : paths) {
    const fs::path place = snapshot.folder / path;
    if (fs::is_symlink(place)) blobs.insert(fs::read_symlink(place).filename());
    freed += remove_file(place);
    if (const auto listed = snapshot.listing.find(path); listed != snapshot.listing.end()) {
      blobs.insert(listed->second.blob());
      freed += remove_file(partial_blob(listed->second));
    }
  }
  for (const std::string& path : files_below(folder_ / "snapshots")) {
    const fs::path place = folder_ / "snapshots" / path;
    if (fs::is_symlink(place)) blobs.erase(fs::read_symlink(place).filename());
  }
  for (const fs::path& name : blobs) {
    if (fs::is_regular_file(folder_ / "blobs" / name)) freed += remove_file(folder_ / "blobs" / name);
  }
  return freed;
}

void RepositoryCache::remove_if_empty() const {
  if (files_below(folder_ / "snapshots").empty() && files_below(folder_ / "blobs").empty()) fs::remove_all(folder_);
}

}  // namespace treadle::hub

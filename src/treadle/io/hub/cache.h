// One repository in the Hugging Face cache:
//
//   models--OWNER--REPO/blobs/HASH              contents; HASH.incomplete while they arrive
//                       snapshots/COMMIT/PATH   a link to a blob
//                       refs/main               the commit that was last downloaded
//                       trees/COMMIT.json       every file that the commit has on the hub
//   .locks/models--OWNER--REPO/HASH.lock
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "treadle/io/hub/listing.h"

namespace treadle::hub {

struct Snapshot {
  std::string commit;
  std::filesystem::path folder;
  Listing listing;                 // empty where whoever downloaded the commit kept none
  std::vector<std::string> paths;  // those of the listing, or else those in the folder

  bool has(const std::string& path) const;
};

class RepositoryCache {
 public:
  RepositoryCache(const std::filesystem::path& cache, const std::string& repository);

  /// The names of the repositories that have a folder.
  static std::vector<std::string> repositories(const std::filesystem::path& cache);

  /// Empty where none is recorded.
  std::string main_commit() const;
  void set_main_commit(const std::string& commit) const;

  /// That of `main` first, and then from the newest on. Those of other branches and tags are left out.
  std::vector<Snapshot> snapshots() const;
  Snapshot add_snapshot(const std::string& commit, const Listing& listing) const;

  std::filesystem::path blob(const RemoteFile& file) const { return folder_ / "blobs" / file.blob(); }
  std::filesystem::path partial_blob(const RemoteFile& file) const { return blob(file) += ".incomplete"; }
  /// The file of a lock, in a folder that exists.
  std::filesystem::path lock_file(const std::string& name) const;
  /// Downloads share this lock, and a removal holds it alone.
  std::filesystem::path repository_lock_file() const { return lock_file("treadle"); }

  /// Makes a listed file, whose blob is there, appear in its snapshot.
  void link(const Snapshot& snapshot, const std::string& path) const;

  /// The bytes of a file that have arrived, or nothing where it was never begun.
  std::optional<uint64_t> stored_bytes(const Snapshot& snapshot, const std::string& path) const;

  /// Deletes files from a snapshot, with the blobs that nothing else links to. Returns the bytes freed.
  uint64_t remove_files(const Snapshot& snapshot, const std::vector<std::string>& paths) const;
  /// Deletes the repository's folder if it holds no contents any more.
  void remove_if_empty() const;

 private:
  std::filesystem::path tree_file(const std::string& commit) const { return folder_ / "trees" / (commit + ".json"); }
  Snapshot read_snapshot(const std::string& commit) const;

  std::filesystem::path folder_;
};

}  // namespace treadle::hub

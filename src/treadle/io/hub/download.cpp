#include "treadle/io/hub/download.h"

#include <algorithm>

#include "treadle/base/file_lock.h"
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub/client.h"

namespace treadle::hub {
namespace {

namespace fs = std::filesystem;

/// Or 0 where there is no such file.
uint64_t size_of(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

bool is_whole(const fs::path& path, const RemoteFile& file) { return fs::exists(path) && size_of(path) == file.size; }

class Download {
 public:
  Download(const HubOptions& options, const Name& name)
      : options_(options), name_(name), cache_(options.cache, name.repository), client_(options, name.repository) {}

  LocalModel run(HubFiles files) {
    const std::string commit = client_.newest_commit();
    const Listing listing = client_.list_files(commit);
    const Selection selection = select_files(name_, paths_in(listing));
    if (!suffices(selection, files)) throw Error(ErrorKind::not_found, selection.problem);

    const FileLock lock(cache_.repository_lock_file(), FileLock::Mode::shared);
    LocalModel model(name_, cache_.add_snapshot(commit, listing));
    fetch_all(model.snapshot(), model.first_files(files));
    fetch_all(model.snapshot(), model.needed_files(files));  // the shards that an index, now here, names
    cache_.set_main_commit(commit);  // last, so that an interrupted update leaves the earlier commit in use
    return model;
  }

 private:
  void fetch_all(const Snapshot& snapshot, std::vector<std::string> paths) {
    for (const std::string& path : paths) {
      if (snapshot.listing.contains(path)) continue;
      fail(ErrorKind::not_found, "The index of {} lists the shard {}, which the repository does not have.",
           name_.repository, io::printable(path));
    }
    std::erase_if(paths, [&](const auto& path) { return is_whole(snapshot.folder / path, snapshot.listing.at(path)); });
    require_space(snapshot, paths);
    for (const std::string& path : paths) fetch(snapshot, path);
  }

  void require_space(const Snapshot& snapshot, const std::vector<std::string>& paths) const {
    double needed = 0;  // sizes from the hub could overflow an integer
    for (const std::string& path : paths) {
      const RemoteFile& file = snapshot.listing.at(path);
      const uint64_t present = std::max(size_of(cache_.blob(file)), size_of(cache_.partial_blob(file)));
      needed += static_cast<double>(file.size - std::min(present, file.size));
    }
    const fs::space_info space = fs::space(snapshot.folder);
    if (space.capacity > 0 && needed > static_cast<double>(space.available)) {  // some file systems report no sizes
      fail(
          ErrorKind::limit,
          "{} needs {} more, but the disk of {} has {} free. Free some space (see `treadle list` and `treadle rm`), or "
          "set HF_HOME to a folder on another disk.",
          name_.text(), readable_bytes(static_cast<uint64_t>(std::min(needed, 0x1p63))), options_.cache.string(),
          readable_bytes(space.available));
    }
  }

  void fetch(const Snapshot& snapshot, const std::string& path) {
    const RemoteFile& file = snapshot.listing.at(path);
    const FileLock lock(cache_.lock_file(file.blob()), FileLock::Mode::exclusive, [&] {
      options_.reporter.note(formatted("Waiting for another download of {}.", io::printable(path)));
    });
    if (is_whole(snapshot.folder / path, file)) return;
    if (!is_whole(cache_.blob(file), file)) {
      client_.download(snapshot.commit, path, file, cache_.partial_blob(file));
      fs::rename(cache_.partial_blob(file), cache_.blob(file));
    }
    cache_.link(snapshot, path);
  }

  const HubOptions& options_;
  const Name& name_;
  RepositoryCache cache_;
  Client client_;
};

}  // namespace

LocalModel download_model(const HubOptions& options, const Name& name, HubFiles files) {
  if (options.offline) {
    fail(ErrorKind::not_found,
         "{} must be fetched into {}, but HF_HUB_OFFLINE is set. Unset it, or use a model that `treadle list` shows.",
         name.text(), options.cache.string());
  }
  return Download(options, name).run(files);
}

}  // namespace treadle::hub

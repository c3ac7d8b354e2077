#pragma once

#include <filesystem>
#include <functional>

namespace treadle {

/// An advisory lock (flock) among processes and threads. The system drops it when its holder dies.
class FileLock {
 public:
  enum class Mode { shared, exclusive };

  /// Creates the file and waits for the lock. `on_wait` is called first if somebody else holds it.
  FileLock(const std::filesystem::path& path, Mode mode, const std::function<void()>& on_wait = {});
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  FileLock() = default;

  int descriptor_ = -1;
};

}  // namespace treadle

#include "treadle/base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "treadle/base/format.h"

namespace treadle {
namespace {

bool still_named(int descriptor, const std::filesystem::path& path) {
  struct stat held{};
  struct stat named{};
  return ::fstat(descriptor, &held) == 0 && ::stat(path.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

}  // namespace

// Delegating makes the destructor run if the body throws.
FileLock::FileLock(const std::filesystem::path& path, Mode mode, const std::function<void()>& on_wait) : FileLock() {
  const int operation = mode == Mode::shared ? LOCK_SH : LOCK_EX;
  do {  // other programs delete a lock's file as they release it, and a lock on a deleted file excludes nobody
    if (descriptor_ >= 0) ::close(descriptor_);
    descriptor_ = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail(ErrorKind::io, "Cannot create the lock {}: {}.", path.string(), std::strerror(errno));
    if (::flock(descriptor_, operation | LOCK_NB) == 0) continue;
    if (errno == EWOULDBLOCK && on_wait) on_wait();
    while (::flock(descriptor_, operation) != 0) {
      if (errno != EINTR) fail(ErrorKind::io, "Cannot lock {}: {}.", path.string(), std::strerror(errno));
    }
  } while (!still_named(descriptor_, path));
}

FileLock::~FileLock() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

}  // namespace treadle

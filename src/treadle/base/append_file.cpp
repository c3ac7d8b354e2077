#include "treadle/base/append_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {

AppendFile::AppendFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to_write();
  size_ = std::max<off_t>(::lseek(descriptor_, 0, SEEK_END), 0);
}

AppendFile::~AppendFile() { ::close(descriptor_); }

void AppendFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to_write();
    if (count > 0) {
      bytes.remove_prefix(count);
      size_ += count;
    }
  }
}

void AppendFile::clear() {
  if (::ftruncate(descriptor_, 0) != 0) fail_to_write();
  size_ = 0;
}

void AppendFile::sync() {
  if (::fsync(descriptor_) != 0) fail_to_write();
}

void AppendFile::fail_to_write() const {
  const int code = errno;
  fail(ErrorKind::io, "Cannot write {}: {}.{}", path_.string(), std::strerror(code),
       code == ENOSPC || code == EDQUOT ? " Free some space and try again: what was written is kept." : "");
}

}  // namespace treadle

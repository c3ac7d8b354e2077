#include "treadle/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/huge_pages.h"
#include "treadle/base/poison.h"

namespace treadle {
namespace {

[[noreturn]] void fail_call(std::string_view action, const std::filesystem::path& path) {
  const int code = errno;
  fail(code == ENOENT ? ErrorKind::not_found : ErrorKind::io, "Cannot {} {}: {}.", action, path.string(),
       std::strerror(code));
}

struct OpenFile {
  OpenFile(const std::filesystem::path& path, int flags) : descriptor(::open(path.c_str(), flags | O_CLOEXEC)) {
    if (descriptor < 0) fail_call("open", path);
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile() { ::close(descriptor); }

  int descriptor;
};

/// The descriptor of standard output or error if it is this file, which replacing would cut off; otherwise -1.
int standard_stream_of(const struct stat& file) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat own{};
    if (::fstat(stream, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino) return stream;
  }
  return -1;
}

void require_text_size(size_t bytes, const std::filesystem::path& name) {
  if (bytes > max_text_bytes) {
    fail(ErrorKind::limit, "{} is larger than the {} that text may have.", name.string(),
         readable_bytes(max_text_bytes));
  }
}

std::string read_all(int descriptor, const std::filesystem::path& name) {
  struct stat status{};
  if (::fstat(descriptor, &status) == 0) require_text_size(status.st_size, name);
  std::string contents;
  reserve_on_huge_pages(contents, status.st_size);
  std::array<char, 65536> chunk;
  while (true) {
    const ssize_t count = ::read(descriptor, chunk.data(), chunk.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) fail_call("read", name);
    if (count > 0) contents.append(chunk.data(), count);
    require_text_size(contents.size(), name);
  }
}

/// In place of the temporary name of a file that has none yet. No file can be called so.
constexpr std::string_view unnamed = "/";

std::string link_to(int descriptor) { return formatted("/proc/self/fd/{}", descriptor); }

/// A file in the folder of `path` that vanishes with the process, however that ends. -1 where the system has none.
int open_unnamed(const std::filesystem::path& path, mode_t mode) {
  const int descriptor = ::open(folder_of(path).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (descriptor < 0 || ::access(link_to(descriptor).c_str(), F_OK) == 0) return descriptor;
  ::close(descriptor);
  return -1;
}

/// Tries names beside `path` until `make` does not find one taken.
template <class Make>
std::string make_temporary(const std::filesystem::path& path, const Make& make) {
  for (int serial = 0;; ++serial) {
    std::string name = formatted("{}.{}-{}.tmp", path.string(), ::getpid(), serial);
    if (make(name.c_str()) >= 0) return name;
    if (errno != EEXIST) fail_call("write", path);
  }
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY | O_NONBLOCK);  // opening a pipe must not wait for its writer
  struct stat status{};
  if (::fstat(file.descriptor, &status) != 0) fail_call("read", path);
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::io, "{} is not a regular file.", path.string());
  if (status.st_size == 0) return;
  void* memory = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  if (memory == MAP_FAILED) fail_call("map", path);
  bytes_ = {static_cast<const std::byte*>(memory), static_cast<size_t>(status.st_size)};
  poison_after(bytes_.data() + bytes_.size(), true);
}

MappedFile::~MappedFile() {
  poison_after(bytes_.data() + bytes_.size(), false);
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(size_t offset, size_t size) const {
  // A fault also maps its neighbours, at most as far as one page table reaches.
  constexpr size_t reach = size_t{2} << 20;
  const size_t first = offset < reach ? 0 : (offset - reach) / 65536 * 65536;
  const size_t last = std::min(offset + size, bytes_.size());
  if (first < last) ::madvise(const_cast<std::byte*>(bytes_.data()) + first, last - first, MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat status{};
  const bool exists = ::stat(path_.c_str(), &status) == 0;
  if (const int stream = exists ? standard_stream_of(status) : -1; stream >= 0) {
    descriptor_ = ::fcntl(stream, F_DUPFD_CLOEXEC, 0);
  } else if (exists && !S_ISREG(status.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (exists) path_ = std::filesystem::canonical(path_);  // a link keeps pointing at the file
    const mode_t mode = exists ? 0600 : 0666;
    const auto create = [&](const char* name) {
      return descriptor_ = ::open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    };
    descriptor_ = open_unnamed(path_, mode);
    temporary_ = descriptor_ >= 0 ? std::string(unnamed) : make_temporary(path_, create);
    if (exists) ::fchmod(descriptor_, status.st_mode & 0777);
  }
  if (descriptor_ < 0) fail_call("write", path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty() && temporary_ != unnamed) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_call("write", path_);
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  if (::fsync(descriptor_) != 0) fail_call("write", path_);
  if (temporary_ == unnamed) {
    const std::string link = link_to(descriptor_);
    const auto name_it = [&](const char* name) {
      return ::linkat(AT_FDCWD, link.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    };
    // A new file needs no temporary name, which a kill would leave behind.
    if (name_it(path_.c_str()) == 0) return temporary_.clear();
    temporary_ = make_temporary(path_, name_it);
  }
  if (::close(std::exchange(descriptor_, -1)) != 0) fail_call("write", path_);
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) fail_call("replace", path_);
  temporary_.clear();
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(contents);
  file.commit();
}

std::string read_file(const std::filesystem::path& path) { return read_all(OpenFile(path, O_RDONLY).descriptor, path); }

std::string read_standard_input() { return read_all(STDIN_FILENO, "standard input"); }

}  // namespace treadle

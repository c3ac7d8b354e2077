#include "treadle/io/hub/partial_file.h"

#include "treadle/base/file.h"
#include "treadle/base/format.h"

namespace treadle::hub {
namespace {

Digest start_digest(const RemoteFile& file) {
  if (!file.lfs_sha256.empty()) return Digest(Digest::Kind::sha256);
  Digest digest(Digest::Kind::sha1);
  digest.add(formatted("blob {}{}", file.size, '\0'));  // Git hashes this header with the contents
  return digest;
}

}  // namespace

PartialFile::PartialFile(const std::filesystem::path& path, const RemoteFile& expected)
    : expected_(expected), file_(path), digest_(start_digest(expected)) {
  if (size() > expected.size) clear();
  constexpr size_t slice = 8 << 20;  // so that little of a large file is resident
  const MappedFile earlier(path);
  const std::string_view bytes(reinterpret_cast<const char*>(earlier.bytes().data()), earlier.bytes().size());
  for (size_t offset = 0; offset < bytes.size(); offset += slice) {
    digest_.add(bytes.substr(offset, slice));
    earlier.release(offset, slice);
  }
}

void PartialFile::append(std::string_view bytes) {
  file_.write(bytes);
  digest_.add(bytes);
}

void PartialFile::clear() {
  file_.clear();
  digest_ = start_digest(expected_);
}

bool PartialFile::verify() {
  if (digest_.finish() != expected_.blob()) {
    clear();
    return false;
  }
  file_.sync();
  return true;
}

}  // namespace treadle::hub

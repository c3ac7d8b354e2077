#include "treadle/base/folders.h"

#include "treadle/base/format.h"

namespace treadle {
namespace {

/// Whether it is `PROCESS-SERIAL.tmp`, as an `AtomicFile` ends its temporary name.
bool is_temporary_ending(std::string_view ending) {
  const size_t dash = ending.find_first_not_of("0123456789");
  const size_t dot = ending.find_first_not_of("0123456789", dash + 1);
  return dot != std::string_view::npos && ending[dash] == '-' && ending.substr(dot) == ".tmp";
}

}  // namespace

bool is_there(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

void make_folder(const std::filesystem::path& folder) {
  std::error_code failure;
  std::filesystem::create_directories(folder, failure);
  if (failure) fail(ErrorKind::io, "Cannot make the folder {}: {}.", folder.string(), failure.message());
}

void remove_leftovers(const std::filesystem::path& file) {
  const std::string start = file.filename().string() + ".";
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_of(file), ignored)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(start) && is_temporary_ending(name.substr(start.size()))) {
      std::filesystem::remove(entry.path(), ignored);
    }
  }
}

}  // namespace treadle

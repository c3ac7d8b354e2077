#include "treadle/io/gguf.h"

#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/io/file_names.h"
#include "treadle/io/gguf_header.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

int64_t integer_in(const io::GgufHeader& header, const fs::path& path, std::string_view key, int64_t absent) {
  const Json* value = header.metadata.find(key);
  return value == nullptr ? absent : value->integer(formatted("{}: {}", path.string(), key));
}

/// The file name of a part of a split model, which is all that leads to the other parts.
io::SplitName split_name(const fs::path& path, int64_t count) {
  const auto name = io::SplitName::parse(path.filename().string(), ".gguf");
  if (!name || name->count != count || name->number < 1 || name->number > count) {
    fail(ErrorKind::invalid_data,
         "{} is one of {} parts of a split model, and its name does not lead to the others. Name the parts "
         "NAME-00001-of-{:05}.gguf and so on.",
         path.string(), count, count);
  }
  return *name;
}

io::GgufHeader read_part(const fs::path& path, int number, int count) {
  if (!is_there(path)) {
    fail(ErrorKind::not_found, "{} is missing: it is part {} of {} of a split model. Put all the parts in one folder.",
         path.string(), number, count);
  }
  io::GgufHeader part = io::read_gguf_header(io::WeightFile(path));
  if (integer_in(part, path, "split.no", -1) != number - 1 || integer_in(part, path, "split.count", 1) != count) {
    fail(ErrorKind::invalid_data,
         "{} is named as part {} of {}, but its split.no and split.count say otherwise. Download it again.",
         path.string(), number, count);
  }
  return part;
}

}  // namespace

GgufFile::GgufFile(const fs::path& path, Json metadata, std::vector<TensorEntry> tensors)
    : TensorFile(path), metadata_(std::move(metadata)) {
  for (TensorEntry& entry : tensors) add(std::move(entry));
}

GgufFile::GgufFile(const fs::path& path) : TensorFile(path) {
  io::GgufHeader header = io::read_gguf_header(io::WeightFile(path));
  const int64_t count = integer_in(header, path, "split.count", 1);  // merging parts leaves it at 0
  if (count > 1) {
    const io::SplitName name = split_name(path, count);
    const auto part_path = [&](int number) { return path.parent_path() / name.sibling(number, ".gguf"); };
    set_path(part_path(1));
    header = read_part(part_path(1), 1, name.count);
    for (int number = 2; number <= name.count; ++number) {
      for (TensorEntry& entry : read_part(part_path(number), number, name.count).tensors) {
        header.tensors.push_back(std::move(entry));
      }
    }
    const int64_t found = std::ssize(header.tensors);
    if (const int64_t expected = integer_in(header, path, "split.tensors.count", found); expected != found) {
      fail(ErrorKind::invalid_data, "{} declares {} tensors, but its parts hold {}. They may be from different models.",
           part_path(1).string(), expected, found);
    }
  }
  metadata_ = std::move(header.metadata);
  for (TensorEntry& entry : header.tensors) add(std::move(entry));
}

}  // namespace treadle

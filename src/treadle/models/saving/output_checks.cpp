#include "treadle/models/saving/output_checks.h"

#include <set>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/models/saving/staged_folder.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

using Paths = std::set<fs::path>;

/// "new/../model.gguf" names nothing until the folder is made.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  const fs::path found = fs::weakly_canonical(path, error);
  return error ? path : found;
}

/// The path, and in a folder each file of a kind that a Hugging Face model or adapter has.
Paths with_its_files(const fs::path& path) {
  Paths paths = {path};
  std::error_code error;
  for (fs::directory_iterator file(path, error); !error && file != fs::directory_iterator(); file.increment(error)) {
    const fs::path kind = file->path().extension();
    if (kind == ".safetensors" || kind == ".json" || kind == ".jinja" || kind == ".model" || kind == ".txt") {
      paths.insert(file->path());
    }
  }
  return paths;
}

void refuse_shared(const Paths& inputs, std::string_view owner, const fs::path& output) {
  const fs::path target = resolved(output);
  for (const fs::path& written : with_its_files(target)) {
    for (const fs::path& input : inputs) {
      std::error_code absent;
      if (!fs::equivalent(input, written, absent)) continue;
      fail(ErrorKind::invalid_argument, "{} is the {}'s own {}. Name another output.",
           (written == target ? output : output / written.filename()).string(), owner,
           fs::is_directory(input, absent) ? "folder" : "file");
    }
  }
}

}  // namespace

void protect_inputs(const Checkpoint& checkpoint, const Location& location, const fs::path& adapter,
                    const fs::path& output) {
  Paths inputs = location.folder ? with_its_files(*location.folder) : Paths{};
  inputs.insert(checkpoint.source);
  for (const auto& [name, stored] : checkpoint.tensors) inputs.insert(stored.entry.file);
  refuse_shared(inputs, "model", output);
  if (!adapter.empty()) refuse_shared(with_its_files(adapter), "adapter", output);
}

void require_no_model(const fs::path& output) {
  if (is_there(resolved(output) / unfinished_mark) && !is_there(resolved(output) / "config.json")) return;
  for (const char* file : {"model.safetensors", "config.json", "tokenizer.json"}) {
    if (!is_there(resolved(output) / file)) continue;
    fail(ErrorKind::invalid_argument, "{} already has {}. Name a new folder, or pass --replace.", output.string(),
         file);
  }
}

}  // namespace treadle

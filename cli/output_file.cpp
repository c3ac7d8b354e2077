#include "output_file.h"

#include "treadle/base/file.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

bool names_same_file(const Argument& output, const Argument& other) {
  namespace fs = std::filesystem;
  if (other.flag->value_name == "TEXT") return false;
  std::error_code absent;
  if (fs::equivalent(output.value, other.value, absent)) return true;
  const auto normal = [&](const std::string& path) { return fs::absolute(path, absent).lexically_normal(); };
  return other.flag->is_output && normal(output.value) == normal(other.value);  // neither need exist yet
}

}  // namespace

void require_writable(const std::string& path) {
  std::error_code ignored;  // opening the file reports it
  // A pipe's reader would take the closing of a trial file for the end.
  if (!path.empty() && !std::filesystem::is_fifo(path, ignored)) const AtomicFile trial(path);
}

void require_outputs_apart(std::span<const Argument> arguments) {
  for (const Argument& output : arguments) {
    for (const Argument& other : arguments) {
      if (!output.flag->is_output || other.flag == output.flag || !names_same_file(output, other)) continue;
      throw UsageError(formatted("{} would overwrite {}: both name {}. Give the output another name.",
                                 output.flag->name, other.flag->name, output.value));
    }
  }
}

}  // namespace treadle::cli

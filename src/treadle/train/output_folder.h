#pragma once

#include <filesystem>
#include <optional>

#include "treadle/base/append_file.h"
#include "treadle/base/file_lock.h"
#include "treadle/train/history.h"

namespace treadle::train {

/// What a run needs only until it is over.
inline std::filesystem::path working_folder(const std::filesystem::path& output) { return output / "checkpoint"; }

/// The folder that one run writes. If it made the folder and never began, it leaves none.
class OutputFolder {
 public:
  /// Refuses a folder that another run is using, or in which this one would replace an earlier result.
  OutputFolder(std::filesystem::path path, bool resumes);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  std::filesystem::path checkpoint() const { return working_folder(path_) / "state.safetensors"; }
  bool has_checkpoint() const;

  /// Makes the metrics file hold `history` alone, without the steps that a killed run made after its checkpoint.
  void begin(const History& history);
  void log(const Json& line);
  void draw(const History& history) const;

 private:
  void require_no_result(bool resumes) const;

  std::filesystem::path path_;
  bool made_;
  std::optional<FileLock> lock_;
  std::optional<AppendFile> metrics_;
};

}  // namespace treadle::train

#pragma once

#include <cstdint>
#include <filesystem>

#include "treadle/base/progress.h"
#include "treadle/train/data/corpus.h"

namespace treadle::train {

/// What becomes of a chat or a completion that is longer than the context.
enum class Overlong { refuse, drop, truncate };

struct DataOptions {
  int64_t context = 2048;  // the most tokens of a chat or a completion
  int64_t window = 1024;   // documents and plain text are cut into samples of this many rows
  Overlong overlong = Overlong::refuse;
  bool raw = false;  // prompts and instructions get no chat template, even where the model has one
  int threads = 1;
  Reporter reporter;
};

/// Checks and tokenizes `data` into a file in the folder `cache`, unless that holds the result already. One error
/// lists the bad records by line. `text` has a tokenizer.
Corpus prepare_corpus(const std::filesystem::path& data, const TextConfig& text, const std::filesystem::path& cache,
                      const DataOptions& options);

}  // namespace treadle::train

// Tokenized samples in a file that is mapped, so that a corpus may be larger than memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "treadle/base/file.h"
#include "treadle/train/data/samples.h"
#include "treadle/train/digest.h"

namespace treadle::train {

/// The file is a magic word and the version, a u32 for each token, a u64 for the end of each sample, lines of notes,
/// and a footer with their counts. The top bit marks a token that is not learned, or a sample that is from the same
/// record as the one before.
inline constexpr uint32_t corpus_version = 1;

class Corpus {
 public:
  explicit Corpus(const std::filesystem::path& path);

  int64_t size() const { return std::ssize(ends_); }
  Sample sample(int64_t index) const;
  /// The tokens of a sample that the model reads: all but the last.
  int64_t rows(int64_t index) const { return std::ssize(words(index)) - 1; }
  /// How many of its tokens are learned.
  int64_t targets(int64_t index) const;
  /// Of all samples, without reading them.
  int64_t targets() const { return targets_; }
  bool continues_record(int64_t index) const;

  /// Of the samples, however the file that they came from was saved.
  uint64_t digest() const { return digest_; }
  /// How the data was read.
  const std::vector<std::string>& notes() const { return notes_; }

 private:
  std::span<const uint32_t> words(int64_t index) const;

  std::shared_ptr<MappedFile> file_;
  std::span<const uint32_t> words_;
  std::span<const uint64_t> ends_;
  int64_t targets_ = 0;
  uint64_t digest_ = 0;
  std::vector<std::string> notes_;
};

/// The file appears only with `commit`.
class CorpusWriter {
 public:
  explicit CorpusWriter(const std::filesystem::path& path);

  int64_t size() const { return std::ssize(ends_); }
  void add(const Sample& sample, bool continues_record = false);
  void commit(const std::vector<std::string>& notes);

 private:
  void flush();

  AtomicFile file_;
  std::vector<uint32_t> pending_;
  std::vector<uint64_t> ends_;
  uint64_t tokens_ = 0;
  uint64_t targets_ = 0;
  Digest digest_;
};

}  // namespace treadle::train

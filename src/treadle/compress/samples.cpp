#include "treadle/compress/samples.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/compress/scratch_path.h"
#include "treadle/train/data/prepare.h"

namespace treadle::compress {
namespace {

constexpr int64_t window_tokens = 512;  // of plain text, and of the short samples that share a pack
constexpr int64_t most_chat_tokens = 2048;
constexpr int64_t few_tokens = 2048;

/// Evenly spaced indices of the items, whose sizes add up to `wanted` or a little more.
std::vector<int64_t> spread(const std::vector<int64_t>& sizes, int64_t wanted) {
  double total = 0;
  for (const int64_t size : sizes) total += static_cast<double>(size);
  std::vector<int64_t> chosen;
  double passed = 0;
  double taken = 0;
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    passed += static_cast<double>(sizes[i]);
    if (taken * total >= passed * static_cast<double>(wanted)) continue;
    chosen.push_back(i);
    taken += static_cast<double>(sizes[i]);
  }
  return chosen;
}

train::Corpus tokenize(const CompressOptions& options, const OpenedModel& model, int64_t trained_length,
                       const std::filesystem::path& scratch, int threads) {
  if (!model.text.tokenizer) fail(ErrorKind::unsupported, "{} has no tokenizer, which calibration needs.", model.name);
  const int64_t context = trained_length > 0 ? std::min(trained_length, most_chat_tokens) : most_chat_tokens;
  const ScratchPath folder(scratch);
  return train::prepare_corpus(options.calibration, model.text, folder.path(),
                               {.context = context,
                                .window = std::min(context, window_tokens),
                                .overlong = train::Overlong::truncate,
                                .threads = threads,
                                .reporter = options.convert.reporter});
}

}  // namespace

Packs read_samples(const CompressOptions& options, const OpenedModel& model, int64_t trained_length,
                   const std::filesystem::path& scratch, int threads) {
  const train::Corpus corpus = tokenize(options, model, trained_length, scratch, threads);
  std::vector<int64_t> sizes;
  int64_t total = 0;
  for (int64_t i = 0; i < corpus.size(); ++i) total += sizes.emplace_back(corpus.rows(i));

  Packs packs;
  int64_t taken = 0;
  for (const int64_t index : spread(sizes, options.calibration_tokens)) {
    const int64_t rows = std::min(sizes[index], options.calibration_tokens - taken);
    train::Sample sample = corpus.sample(index);
    sample.tokens.resize(rows + 1);
    sample.learned.assign(rows + 1, true);
    if (packs.empty() || std::ssize(packs.back().tokens) + rows > window_tokens) packs.emplace_back();
    packs.back().add(sample);
    taken += rows;
  }

  const std::string reading = joined(corpus.notes(), "; ");
  options.convert.reporter.note(formatted("Calibrating on {} of the {} tokens in {} ({}).{}", with_commas(taken),
                                          with_commas(total), options.calibration.string(), reading,
                                          taken < few_tokens ? " That is few: 8,000 or more do better." : ""));
  return packs;
}

Packs some_of(const Packs& packs, int64_t tokens) {
  std::vector<int64_t> sizes;
  for (const train::Pack& pack : packs) sizes.push_back(std::ssize(pack.tokens));
  Packs some;
  for (const int64_t index : spread(sizes, tokens)) some.push_back(packs[index]);
  return some;
}

}  // namespace treadle::compress

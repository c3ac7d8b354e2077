#include "treadle/train/data/corpus.h"

#include <algorithm>
#include <array>

#include "treadle/base/format.h"

namespace treadle::train {
namespace {

constexpr uint32_t unlearned = uint32_t{1} << 31;
constexpr uint64_t continued = uint64_t{1} << 63;

struct Header {
  std::array<char, 12> magic = {'t', 'r', 'e', 'a', 'd', 'l', 'e', '-', 't', 'o', 'k', '\n'};
  uint32_t version = corpus_version;

  bool operator==(const Header&) const = default;
};

struct Footer {
  uint64_t words = 0;  // even, which aligns the ends
  uint64_t samples = 0;
  uint64_t note_bytes = 0;
  uint64_t targets = 0;
  uint64_t digest = 0;
};

template <class Value>
std::span<const std::byte> bytes_of(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

}  // namespace

Corpus::Corpus(const std::filesystem::path& path) : file_(std::make_shared<MappedFile>(path)) {
  const auto require = [&](bool sound) {
    if (sound) return;
    fail(ErrorKind::invalid_data, "{} is damaged or from another version. Delete it, and the data is tokenized again.",
         path.string());
  };
  const std::span<const std::byte> bytes = file_->bytes();
  Header header;
  Footer footer;
  require(bytes.size() >= sizeof header + sizeof footer);
  std::memcpy(&header, bytes.data(), sizeof header);
  std::memcpy(&footer, bytes.last(sizeof footer).data(), sizeof footer);
  require(header == Header{} && footer.words % 2 == 0 && footer.samples > 0);
  require(std::max({footer.words, footer.samples, footer.note_bytes}) < bytes.size());
  require(sizeof header + 4 * footer.words + 8 * footer.samples + footer.note_bytes + sizeof footer == bytes.size());

  words_ = {reinterpret_cast<const uint32_t*>(bytes.data() + sizeof header), footer.words};
  ends_ = {reinterpret_cast<const uint64_t*>(words_.data() + words_.size()), footer.samples};
  targets_ = static_cast<int64_t>(footer.targets);
  digest_ = footer.digest;
  uint64_t begin = 0;
  for (const uint64_t marked : ends_) {
    const uint64_t end = marked & ~continued;
    require(end >= begin + 2 && end <= footer.words);
    begin = end;
  }
  std::string_view notes(reinterpret_cast<const char*>(ends_.data() + ends_.size()), footer.note_bytes);
  for (size_t end = notes.find('\n'); end != std::string_view::npos; end = notes.find('\n')) {
    notes_.emplace_back(notes.substr(0, end));
    notes.remove_prefix(end + 1);
  }
}

std::span<const uint32_t> Corpus::words(int64_t index) const {
  const uint64_t begin = index == 0 ? 0 : ends_[index - 1] & ~continued;
  return words_.subspan(begin, (ends_[index] & ~continued) - begin);
}

Sample Corpus::sample(int64_t index) const {
  Sample sample;
  for (const uint32_t word : words(index)) {
    sample.tokens.push_back(static_cast<TokenId>(word & ~unlearned));
    sample.learned.push_back((word & unlearned) == 0);
  }
  return sample;
}

int64_t Corpus::targets(int64_t index) const {
  return std::ranges::count_if(words(index), [](uint32_t word) { return (word & unlearned) == 0; });
}

bool Corpus::continues_record(int64_t index) const { return (ends_[index] & continued) != 0; }

CorpusWriter::CorpusWriter(const std::filesystem::path& path) : file_(path) { file_.write(bytes_of(Header{})); }

void CorpusWriter::add(const Sample& sample, bool continues_record) {
  for (size_t i = 0; i < sample.tokens.size(); ++i) {
    pending_.push_back(static_cast<uint32_t>(sample.tokens[i]) | (sample.learned[i] ? 0 : unlearned));
    targets_ += sample.learned[i] ? 1 : 0;
  }
  tokens_ += sample.tokens.size();
  ends_.push_back(tokens_ | (continues_record ? continued : 0));
  digest_.add(std::as_bytes(std::span(pending_).last(sample.tokens.size()))).add(ends_.back());
  if (pending_.size() >= 1 << 18) flush();
}

void CorpusWriter::flush() {
  file_.write(std::as_bytes(std::span(pending_)));
  pending_.clear();
}

void CorpusWriter::commit(const std::vector<std::string>& notes) {
  if (tokens_ % 2 != 0) pending_.push_back(0);
  flush();
  file_.write(std::as_bytes(std::span(ends_)));
  std::string lines;
  for (const std::string& note : notes) lines += note + "\n";
  file_.write(lines);
  file_.write(bytes_of(Footer{tokens_ + tokens_ % 2, ends_.size(), lines.size(), targets_, digest_.value()}));
  file_.commit();
}

}  // namespace treadle::train

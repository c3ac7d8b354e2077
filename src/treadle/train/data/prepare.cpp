#include "treadle/train/data/prepare.h"

#include <algorithm>
#include <utility>

#include "treadle/base/file_lock.h"
#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/thread_pool.h"
#include "treadle/base/utf8.h"
#include "treadle/train/data/data_file.h"

namespace treadle::train {
namespace {

constexpr size_t group_bytes = 2 << 20;  // tokenized at once, by all threads
constexpr int64_t most_listed = 10;

/// What a thread makes of one entry.
struct Tokenized {
  std::vector<Sample> samples;
  std::vector<TokenId> text;  // of a document, or a stretch of one
  Remarks remarks;
  bool spells_stop = false;
  std::string fault;
  int64_t line = 0;
};

/// The line of the first byte that is not UTF-8, counted from 0, if there is one.
std::optional<int64_t> line_of_invalid_byte(std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const Utf8Character character = first_utf8(bytes.substr(at));
    if (character.status != Utf8Character::Status::valid) return std::ranges::count(bytes.substr(0, at), '\n');
    at += character.size;
  }
  return std::nullopt;
}

/// The parser counts lines from the record's start, which would mislead beside the file's.
std::string without_first_line(std::string message) {
  constexpr std::string_view place = "parse error at line 1, column";
  if (const size_t at = message.find(place); at != std::string::npos) message.replace(at, place.size(), "at column");
  return message;
}

class Preparation {
 public:
  Preparation(DataFile& file, const TextConfig& text, const std::filesystem::path& target, const DataOptions& options)
      : file_(file), text_(text), options_(options), maker_(text), writer_(target) {}

  void run() {
    ThreadPool pool(options_.threads);
    for (std::vector<DataFile::Entry> entries = next_group(); !entries.empty(); entries = next_group()) {
      std::vector<Tokenized> results(entries.size());
      pool.for_each(std::ssize(entries), [&](int64_t i) { results[i] = tokenize(entries[i], records_ + i == 0); });
      for (Tokenized& result : results) add(result);
      if (file_.size() > 4 * group_bytes) options_.reporter.progress({"Tokenizing", file_.position(), file_.size()});
    }
    if (file_.is_plain_text()) end_document();
    if (faults_ > 0) refuse();
    if (writer_.size() == 0) {
      fail(ErrorKind::invalid_data, "{} leaves no token to learn.{}", file_.name(),
           overlong_ == 0 ? "" : formatted(" No answer fits in {} tokens: raise --context.", options_.context));
    }
    writer_.commit(notes());
  }

 private:
  std::vector<DataFile::Entry> next_group() {
    std::vector<DataFile::Entry> entries;
    for (size_t bytes = 0; bytes < group_bytes; bytes += entries.back().bytes.size()) {
      const std::optional<DataFile::Entry> entry = file_.next();
      if (!entry) break;
      entries.push_back(*entry);
    }
    return entries;
  }

  Tokenized tokenize(const DataFile::Entry& entry, bool is_first) const {
    Tokenized result = {.line = entry.line};
    if (const std::optional<int64_t> line = line_of_invalid_byte(entry.bytes)) {
      return {.fault = "the text is not UTF-8. Save the file as UTF-8.", .line = entry.line + *line};
    }
    result.spells_stop = std::ranges::any_of(text_.stop_tokens, [&](TokenId id) {
      return id < text_.tokenizer->size() && entry.bytes.find(text_.tokenizer->piece(id)) != std::string_view::npos;
    });
    try {
      if (file_.is_plain_text()) {
        // Such a tokenizer puts the space back.
        const bool spaced = !is_first && text_.tokenizer->drops_first_space() && entry.bytes[0] == ' ';
        result.text = maker_.encode(clean_text(entry.bytes.substr(spaced ? 1 : 0), "the text"));
        return result;
      }
      const Record record = parse_record(Json::parse(entry.bytes, "the record"), options_.raw || !text_.chat_template);
      if (const auto* document = std::get_if<Document>(&record)) result.text = maker_.encode(document->text);
      if (const auto* pair = std::get_if<Completion>(&record)) result.samples = {maker_.sample(*pair)};
      if (const auto* chat = std::get_if<Chat>(&record)) result.samples = maker_.samples(*chat, result.remarks);
    } catch (const Error& error) {
      result.fault = without_first_line(error.what());
    }
    return result;
  }

  void add(Tokenized& result) {
    ++records_;
    spelled_stops_ += result.spells_stop;
    reasoning_left_out_ += result.remarks.reasoning_left_out;
    tools_left_out_ += result.remarks.tools_left_out;
    ends_added_ += result.remarks.end_added;
    if (!result.fault.empty()) return add_fault(result.line, result.fault);
    if (!result.samples.empty()) return add_answers(result);
    if (result.text.empty()) {
      empty_ += !file_.is_plain_text();
      return;
    }
    if (window_.empty() && maker_.begin()) window_ = {*maker_.begin()};
    for (const TokenId id : result.text) add_to_document(id);
    if (!file_.is_plain_text()) end_document();
  }

  void add_fault(int64_t line, std::string_view fault) {
    if (++faults_ <= most_listed) listed_ += formatted("\n{}, line {}: {}", file_.name(), line, fault);
  }

  void add_answers(Tokenized& result) {
    size_t longest = 0;
    for (const Sample& sample : result.samples) longest = std::max(longest, sample.tokens.size());
    if (std::cmp_greater(longest, options_.context)) {
      ++overlong_;
      longest_ = std::max(longest_, longest);
      if (options_.overlong == Overlong::drop) return;
      if (options_.overlong == Overlong::refuse) {
        return add_fault(result.line, formatted("it has {} tokens, but the context is {}.", longest, options_.context));
      }
    }
    bool continues = false;
    for (Sample& sample : result.samples) {
      size_t size = std::min<size_t>(sample.tokens.size(), options_.context);
      while (size > 0 && !sample.learned[size - 1]) --size;
      sample.tokens.resize(size);
      if (size > 0) writer_.add(sample, std::exchange(continues, true));
    }
    unanswered_ += !continues;
  }

  /// A window opens with BOS, or else with the last token of the one before, so that each token is learned once.
  void add_to_document(TokenId id) {
    window_.push_back(id);
    if (std::ssize(window_) <= options_.window) return;
    write_window();
    window_ = {maker_.begin().value_or(id)};
  }

  void end_document() {
    if (maker_.end() && !window_.empty()) add_to_document(*maker_.end());
    if (window_.size() > 1) write_window();
    window_.clear();
    in_document_ = false;
  }

  void write_window() {
    Sample sample = {window_, std::vector<bool>(window_.size(), true)};
    sample.learned[0] = false;
    writer_.add(sample, std::exchange(in_document_, !file_.is_plain_text()));
  }

  [[noreturn]] void refuse() const {
    std::string message = formatted("{} has {} bad {}{}, so none of it was used.{}", file_.name(), with_commas(faults_),
                                    file_.is_plain_text() ? "passage" : "record", faults_ == 1 ? "" : "s", listed_);
    if (faults_ > most_listed) message += formatted("\n... and {} more.", with_commas(faults_ - most_listed));
    if (overlong_ > 0 && options_.overlong == Overlong::refuse) {
      message += formatted(
          "\nThe longest has {} tokens. Raise --context, or add --overlong drop or --overlong truncate.", longest_);
    }
    throw Error(ErrorKind::invalid_data, message);
  }

  std::vector<std::string> notes() const {
    std::vector<std::string> notes = {file_.is_plain_text() ? "plain text" : "records: " + with_commas(records_)};
    const auto count = [&](int64_t records, std::string_view what) {
      if (records > 0) notes.push_back(formatted("{}: {}", what, with_commas(records)));
    };
    count(empty_, "left out as empty");
    count(overlong_,
          formatted("{} {} tokens", options_.overlong == Overlong::drop ? "dropped as longer than" : "cut to",
                    options_.context));
    count(unanswered_, "left out because no answer survived the cut");
    count(reasoning_left_out_, "with reasoning that the template leaves out");
    count(tools_left_out_, "with tools that the template leaves out");
    count(ends_added_, "given an EOS, since the template ends a turn with no stop token");
    count(spelled_stops_, "with a stop token spelled out, which stays text");
    return notes;
  }

  DataFile& file_;
  const TextConfig& text_;
  const DataOptions& options_;
  SampleMaker maker_;
  CorpusWriter writer_;
  std::vector<TokenId> window_;
  bool in_document_ = false;

  std::string listed_;
  size_t longest_ = 0;
  int64_t records_ = 0;
  int64_t faults_ = 0;
  int64_t empty_ = 0;
  int64_t overlong_ = 0;
  int64_t unanswered_ = 0;
  int64_t reasoning_left_out_ = 0;
  int64_t tools_left_out_ = 0;
  int64_t ends_added_ = 0;
  int64_t spelled_stops_ = 0;
};

/// Of everything that decides the samples.
uint64_t cache_key(const DataFile& file, const TextConfig& text, const DataOptions& options) {
  Digest digest;
  digest.add(corpus_version).add(file.digest()).add(options.context).add(options.window);
  digest.add(static_cast<uint64_t>(options.overlong)).add(uint64_t{options.raw});
  digest.add(text.chat_template ? text.chat_template->source() : "").add(std::as_bytes(std::span(text.stop_tokens)));
  const Tokenizer& tokenizer = *text.tokenizer;
  for (TokenId id = 0; id < tokenizer.size(); ++id) digest.add(tokenizer.piece(id)).add(tokenizer.is_control(id));
  // Tokenizers with one vocabulary may still differ in their rules.
  for (const TokenId id : tokenizer.encode("It's 12345  CAFE\u0301s,\n\n\t\uFB01ne \u4E16\u754C!")) digest.add(id);
  return digest.add(tokenizer.eos().value_or(-1)).value();
}

}  // namespace

Corpus prepare_corpus(const std::filesystem::path& data, const TextConfig& text, const std::filesystem::path& cache,
                      const DataOptions& options) {
  DataFile file(data);
  const std::filesystem::path path = cache / formatted("tokens-{:016x}.bin", cache_key(file, text, options));
  if (!is_there(path)) {
    make_folder(cache);
    const FileLock lock(cache / "tokens.lock", FileLock::Mode::exclusive);  // one rank works, and the others wait
    remove_leftovers(path);
    if (!is_there(path)) Preparation(file, text, path, options).run();
  }
  return Corpus(path);
}

}  // namespace treadle::train

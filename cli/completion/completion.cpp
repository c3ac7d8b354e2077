#include "completion/completion.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "treadle/base/error.h"
#include "treadle/io/hub.h"

namespace treadle::cli {
namespace {

bool is_positional(const Flag& flag) {
  return flag.kind == Flag::Kind::positional || flag.kind == Flag::Kind::positionals;
}

/// Those that the flag lists, or else the parts of its value's name, as in "none|lookup|MODEL".
std::vector<std::string> suggestions_of(const Flag& flag) {
  if (!flag.suggestions.empty()) return flag.suggestions;
  if (is_positional(flag)) return {flag.name.starts_with("MODEL") ? "MODEL" : "FILE"};
  std::vector<std::string> parts;
  std::istringstream names(flag.value_name);
  for (std::string part; std::getline(names, part, '|');) parts.push_back(part);
  return parts;
}

class Offers {
 public:
  explicit Offers(std::string typed) : typed_(std::move(typed)) {}

  void add(const std::string& word, const std::string& meaning = "") {
    if (word.starts_with(typed_)) lines_ += word + (meaning.empty() ? "" : "\t") + meaning + "\n";
  }

  /// `lead` stands before the value in the same word.
  void add_values(const Flag& flag, const std::string& lead = "") {
    for (const std::string& word : suggestions_of(flag)) {
      if (word == "FILE" || word == "MODEL") paths_ = "files";
      if (word == "DIR") paths_ = "folders";
      if (word == "MODEL" || word == "DOWNLOADED") add_downloaded(lead);
      if (std::ranges::none_of(word, [](unsigned char letter) { return std::isupper(letter); })) add(lead + word);
    }
  }

  std::string text() const { return paths_ + "\n" + lines_; }

 private:
  void add_downloaded(const std::string& lead) {
    try {
      for (const CachedModel& model : Hub().list()) add(lead + model.name);
    } catch (const Error&) {
      // Paths are still offered, and the command itself will say what is wrong with the cache.
    }
  }

  std::string typed_;
  std::string paths_ = "none";
  std::string lines_;
};

/// The flag whose value is due after `words`, if any, and the positional that is next.
std::pair<const Flag*, const Flag*> follow(const std::vector<Flag>& flags, std::span<const std::string> words) {
  const Flag* due = nullptr;
  auto positional = std::ranges::find_if(flags, is_positional);
  for (const std::string& word : words) {
    if (due != nullptr) {
      due = nullptr;
    } else if (word.size() > 1 && word.starts_with('-')) {
      const auto flag = std::ranges::find(flags, word, &Flag::name);
      if (flag != flags.end() && flag->kind == Flag::Kind::value) due = &*flag;
    } else if (positional != flags.end() && positional->kind == Flag::Kind::positional) {
      positional = std::find_if(positional + 1, flags.end(), is_positional);
    }
  }
  return {due, positional == flags.end() ? nullptr : &*positional};
}

void offer_arguments(const std::vector<Flag>& flags, std::span<const std::string> words, Offers& offers) {
  const std::string& typed = words.back();
  const auto [due, positional] = follow(flags, words.first(words.size() - 1));
  if (due != nullptr) return offers.add_values(*due);
  if (positional != nullptr && !typed.starts_with('-')) return offers.add_values(*positional);
  offers.add("--help", "Print this help");
  for (const Flag& flag : flags) {
    if (is_positional(flag)) continue;
    offers.add(flag.name, flag.help);
    if (typed.starts_with(flag.name + "=")) offers.add_values(flag, flag.name + "=");
  }
}

}  // namespace

std::string complete(std::span<const CommandEntry> entries, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  Offers offers(words.back());
  if (words.size() == 1 && words[0].starts_with('-')) {
    offers.add("--help", "Print this help");
    offers.add("--version", "Print the version");
  }
  for (const CommandEntry& entry : entries) {
    if (words.size() == 1) {
      offers.add(entry.name, entry.summary);
    } else if (words[0] == entry.name) {
      const std::unique_ptr<Command> command = entry.make();
      Flags flags;
      command->declare(flags);
      offer_arguments(flags.all(), std::span(words).subspan(1), offers);
    }
  }
  return offers.text();
}

}  // namespace treadle::cli

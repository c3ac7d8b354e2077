#include "fuzz/mutator.h"

#include <algorithm>
#include <set>

#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);  // NOLINT(readability-identifier-naming)

namespace treadle::fuzz {
namespace {

/// Those without a space, which leaves the messages out.
void add_literals(std::string_view source, std::set<std::string>& words) {
  for (size_t open = source.find('"'); open != std::string_view::npos; open = source.find('"', open + 1)) {
    const size_t end = source.find_first_of("\" \n", open + 1);
    const std::string_view word = source.substr(open + 1, end - open - 1);
    if (!source.substr(open + 1 + word.size()).starts_with('"')) continue;
    if (!word.ends_with(".h")) words.emplace(word);
    open = end;
  }
}

size_t count_of(const Json& value) {
  if (value.is_array()) return value.array().size();
  return value.is_object() ? value.object().size() : 0;
}

const Json& item_of(const Json& container, size_t place) {
  return container.is_array() ? container.array()[place] : container.object()[place].second;
}

}  // namespace

Mutator::Mutator(const Target& target) {
  const std::filesystem::path root = testing::source_path("src/treadle");
  std::set<std::string> words;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
    const std::string name = entry.path().lexically_relative(root);
    const bool is_source = std::ranges::any_of(target.sources, [&](auto start) { return name.starts_with(start); });
    if (is_source && entry.is_regular_file()) add_literals(read_file(entry), words);
  }
  if (words.empty()) throw std::logic_error("the target's sources are not where it says");
  words_.assign(words.begin(), words.end());
}

std::string Mutator::changed(std::string input, size_t most, unsigned seed) {
  constexpr size_t header = 8192;
  constexpr size_t window = 32;
  random_.seed(seed);
  if (input.starts_with("{\"") && below(16) != 0) {
    try {
      const Json value = Json::parse(input, "input");
      return changed_json(value, value).dump();
    } catch (const Error&) {
      return changed_text(input, most);
    }
  }
  const bool is_binary = input.size() > 4 * window && input.find('\0') < window;
  if (!is_binary || below(8) == 0) return changed_text(input, most);
  const size_t at = below(std::min(input.size() - window, below(4) == 0 ? input.size() : header));
  std::string part = changed_text(input.substr(at, window), window).substr(0, window);
  return input.replace(at, part.size(), part);
}

std::string Mutator::changed_text(std::string text, size_t most) {
  const size_t size = text.size();
  if (size == 0 || below(6) == 0) return text.replace(below(size + 1), below(2) * below(8), any_word());
  text.resize(std::max(size, std::min(most, 2 * size + 64)));
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

size_t Mutator::any_place(const Json& container) {
  for (;;) {
    const size_t place = below(count_of(container));
    if (below(12) <= count_of(item_of(container, place))) return place;
  }
}

const Json& Mutator::any_part(const Json& value) {
  return count_of(value) == 0 || below(4) == 0 ? value : any_part(item_of(value, any_place(value)));
}

Json Mutator::other_value(const Json& value, const Json& whole) {
  static const Json odd = Json::parse(
      R"([null, true, false, 0, 1, -1, 2, 3, 33, 4096, 65537, 16777216, 2147483647, 2147483648, 4294967296,
          9223372036854775807, -9223372036854775808, 0.5, 1e-320, 1e38, 1e308, "", "a", "\u0000", [], [[]], [0], {}])",
      "values");
  const size_t choice = below(8);
  if (choice < 3 && value.is_string()) return changed_text(value.string(), 4096);
  if (choice < 3 && value.is_integer()) return value.integer() ^ (int64_t{1} << below(6));
  if (choice == 3) return any_word();
  return choice == 4 ? any_part(whole) : odd.array()[below(odd.array().size())];
}

Json Mutator::changed_json(const Json& value, const Json& whole) {
  if (value.is_object() && below(5) == 0) {
    Json longer = value;
    longer.set(any_word(), other_value({}, whole));
    return longer;
  }
  if (count_of(value) == 0 || (&value != &whole && below(10) == 0)) return other_value(value, whole);
  const size_t place = any_place(value);
  const auto change = [&](auto items, auto member) -> Json {
    const size_t choice = below(24);
    if (choice == 0) items.erase(items.begin() + place);
    if (choice == 1) items.push_back(items[place]);
    if (choice > 1) member(items[place]) = changed_json(item_of(value, place), whole);
    return items;
  };
  if (value.is_array()) return change(value.array(), [](Json& item) -> Json& { return item; });
  return change(value.object(), [](auto& item) -> Json& { return item.second; });
}

}  // namespace treadle::fuzz

// fuzzer [libFuzzer's arguments] --target=NAME [--seeds=FOLDER]; without a target it lists them.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <random>

#include "fuzz/targets.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/base/json.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);  // NOLINT(readability-identifier-naming)

namespace treadle::fuzz {
namespace {

using Random = std::minstd_rand;

Target chosen;

Json odd_value(Random& random) {
  static const Json values = Json::parse(
      R"([null, true, false, 0, 1, -1, 2, 3, 33, 4096, 65537, 16777216, 2147483647, 2147483648, 4294967296,
          9223372036854775807, -9223372036854775808, 0.5, 1e-320, 1e38, 1e308, "", "a", "\u0000", [], [[]], [0], {}])",
      "values");
  return values.array()[random() % values.array().size()];
}

const Json& any_part(const Json& value, Random& random) {
  if (random() % 4 == 0) return value;
  if (value.is_array() && !value.array().empty())
    return any_part(value.array()[random() % value.array().size()], random);
  if (!value.is_object() || value.object().empty()) return value;
  return any_part(value.object()[random() % value.object().size()].second, random);
}

/// Replaces or removes one part of `value`, which is a part of `whole`.
Json changed(const Json& value, const Json& whole, Random& random) {
  const auto change_one = [&](auto items, auto member) -> Json {
    const auto item = items.begin() + random() % items.size();
    if (random() % 12 == 0) {
      items.erase(item);
    } else {
      member(*item) = changed(member(*item), whole, random);
    }
    return items;
  };
  const bool descends = &value == &whole || random() % 8 != 0;
  if (descends && value.is_array() && !value.array().empty()) {
    return change_one(value.array(), [](Json& item) -> Json& { return item; });
  }
  if (descends && value.is_object() && !value.object().empty()) {
    return change_one(value.object(), [](auto& item) -> Json& { return item.second; });
  }
  return random() % 3 == 0 ? any_part(whole, random) : odd_value(random);
}

/// Changes of bytes seldom leave JSON valid, and in a large file seldom hit its header or keep its offsets.
size_t mutate(uint8_t* data, size_t size, size_t most, Random random) {
  constexpr size_t header = 8192;
  constexpr size_t window = 32;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  if (input.starts_with("{\"")) {
    try {
      const Json value = Json::parse(input, "input");
      const std::string text = changed(value, value, random).dump();
      if (text.size() <= most) return std::ranges::copy(text, data).out - data;
    } catch (const Error&) {
      return LLVMFuzzerMutate(data, size, most);
    }
  }
  if (size < header + window) return LLVMFuzzerMutate(data, size, most);
  LLVMFuzzerMutate(data + random() % header, window, window);
  return size;
}

void start(std::span<char*> arguments) {
  const auto flag = [&](std::string_view name) -> std::string_view {
    const auto found = std::ranges::find_if(arguments, [&](std::string_view word) { return word.starts_with(name); });
    return found == arguments.end() ? "" : *found + name.size();
  };
  const std::vector<Target> targets = all_targets();
  const auto target = std::ranges::find(targets, flag("--target="), &Target::name);
  if (target == targets.end()) {
    for (const Target& known : targets) std::cout << known.name << '\n';
    std::exit(flag("--target=").empty() ? 0 : 2);
  }
  chosen = *target;
  const std::filesystem::path folder = flag("--seeds=");
  if (folder.empty()) return;
  size_t count = 0;
  for (const std::string& seed : chosen.seeds()) write_file(folder / ("seed-" + std::to_string(count++)), seed);
}

}  // namespace
}  // namespace treadle::fuzz

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter): libFuzzer declares these
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  treadle::fuzz::start({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return treadle::fuzz::mutate(data, size, most, treadle::fuzz::Random(seed));
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  treadle::fuzz::accepts(treadle::fuzz::chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)

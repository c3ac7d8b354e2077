// fuzzer [libFuzzer's arguments] --target=NAME [--seeds=FOLDER]; without a target it lists them.
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <optional>

#include "fuzz/mutator.h"
#include "treadle/base/file.h"

namespace treadle::fuzz {
namespace {

Target chosen;
std::optional<Mutator> mutator;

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
  mutator.emplace(chosen);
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
  const std::string changed = treadle::fuzz::mutator->changed({reinterpret_cast<char*>(data), size}, most, seed);
  return changed.copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  treadle::fuzz::accepts(treadle::fuzz::chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)

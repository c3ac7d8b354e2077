#include <gtest/gtest.h>

#include <algorithm>

#include "fuzz/targets.h"

namespace treadle::fuzz {
namespace {

// A target that refused everything would find nothing.
TEST(FuzzTargets, AcceptMostOfTheirSeeds) {
  for (const Target& target : all_targets()) {
    const Inputs seeds = target.seeds();
    const auto accepted = std::ranges::count_if(seeds, [&](const std::string& seed) { return accepts(target, seed); });
    EXPECT_GT(2 * accepted, std::ssize(seeds)) << target.name;
  }
}

}  // namespace
}  // namespace treadle::fuzz

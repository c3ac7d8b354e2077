// What tests/fixtures/sci/make.py recorded.
#pragma once

#include <gtest/gtest.h>

#include <span>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/json.h"

namespace treadle::sci {

using Values = std::vector<double>;
using In = std::span<const double>;
using Out = std::span<double>;

inline const Json& expected(std::string_view kind) {
  static const Json all = Json::read(testing::fixture("sci/expected.json"));
  return all.at(kind);
}

inline Values numbers(const Json& list) {
  Values values;
  for (const Json& value : list.array()) values.push_back(value.number());
  return values;
}

inline void expect_near(const Values& actual, const Values& wanted, double tolerance) {
  ASSERT_EQ(actual.size(), wanted.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_NEAR(actual[i], wanted[i], tolerance) << "entry " << i;
}

}  // namespace treadle::sci

#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

namespace treadle::testing {

/// Whether `action` throws a treadle::Error whose message holds every part.
::testing::AssertionResult fails_with(const std::function<void()>& action,
                                      std::initializer_list<std::string_view> parts);

}  // namespace treadle::testing

#define EXPECT_ERROR(statement, ...) \
  EXPECT_TRUE(::treadle::testing::fails_with([&] { (void)(statement); }, {__VA_ARGS__}))

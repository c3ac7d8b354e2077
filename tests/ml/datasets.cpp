#include "ml/datasets.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>

#include "support/files.h"
#include "treadle/base/file.h"
#include "treadle/ml/matrix.h"

namespace treadle::testing {

const Dataset& dataset(const std::string& name) {
  static std::map<std::string, Dataset> loaded;
  if (loaded.contains(name)) return loaded[name];
  const std::string text = read_file(fixture("ml/" + name + ".csv"));
  std::vector<double> x;
  std::vector<double> y;
  for (const char* next = text.c_str() + text.find('\n') + 1; *next != 0;) {
    char* end = nullptr;
    const double value = std::strtod(next, &end);
    (*end == ',' ? x : y).push_back(value);
    next = end + 1;
  }
  return loaded[name] = {ml::host_tensor(x, {std::ssize(y), std::ssize(x) / std::ssize(y)}), ml::host_tensor(y)};
}

std::vector<double> numbers(const Json& json) {
  if (!json.is_array()) return {json.is_null() ? std::nan("") : json.number()};
  std::vector<double> all;
  for (const Json& item : json.array()) {
    for (const double value : numbers(item)) all.push_back(value);
  }
  return all;
}

::testing::AssertionResult all_close(const std::vector<double>& actual, const std::vector<double>& expected,
                                     double tolerance) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  double largest = 0;
  for (const double value : expected) largest = std::max(largest, std::abs(value));
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i]) && std::isnan(expected[i])) continue;
    if (!(std::abs(actual[i] - expected[i]) <= tolerance * largest)) {
      return ::testing::AssertionFailure()
             << "value " << i << " is " << actual[i] << ", not " << expected[i] << "; the largest is " << largest;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace treadle::testing

// Running an encoder on the recorded sentences.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "support/encoder_fixture.h"
#include "treadle/engine/engine.h"
#include "treadle/models/load.h"

namespace treadle::testing {

using Rows = std::vector<std::vector<float>>;

/// The first sentence asks, and the next three answer.
inline Ranking rank_sentences(Engine& encoder) {
  return encoder.rerank(encoder_sentences()[0], std::span(encoder_sentences()).subspan(1, 3));
}

/// The largest distance of a row from the fixture's, relative to that one's length. A list of scores is one row.
inline double worst_row_error(const Rows& rows, std::string_view key) {
  const Json::Array& stored = encoder_fixture().at(key).array();
  const Json::Array expected = stored[0].is_array() ? stored : Json::Array(1, stored);
  double worst = 0;
  for (size_t row = 0; row < expected.size(); ++row) {
    const Json::Array& values = expected[row].array();
    if (rows.size() != expected.size() || rows[row].size() != values.size()) return INFINITY;
    double distance = 0;
    double length = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      distance = std::hypot(distance, rows[row][i] - values[i].number());
      length = std::hypot(length, values[i].number());
    }
    if (!(distance / length <= worst)) worst = distance / length;
  }
  return worst;
}

}  // namespace treadle::testing

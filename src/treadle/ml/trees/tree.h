// The fitted form of a tree, which forests and boosting share.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace treadle {
class ThreadPool;
}

namespace treadle::ml {

class Matrix;
struct State;

struct Tree {
  struct Node {
    double threshold = 0;    // a value up to this goes left
    int32_t feature = -1;    // negative for a leaf
    uint32_t next : 31 = 0;  // the left child, which the right one follows; or a leaf's row of `values`
    uint32_t missing_left : 1 = 0;
  };

  std::vector<Node> nodes = {Node{}};  // the root is first, and children come after their parent
  std::vector<double> values;          // [leaves, width]; leaves may share a row

  /// Gives a leaf two leaves as children, and returns the left one.
  uint32_t split(uint32_t node, int32_t feature, double threshold, bool missing_left);
};

/// Trees whose leaves add up, and how much each feature improved them.
struct Ensemble {
  std::vector<Tree> trees;
  std::vector<double> importances;  // [features]
  int64_t width = 1;                // of a leaf

  /// [rows, outputs]. Tree i adds its leaf at output `i * width`, wrapping around.
  std::vector<double> sum(const Matrix& x, int64_t outputs, ThreadPool& pool) const;

  void save(State& state) const;
  /// Checks every index, and that each path ends.
  static Ensemble load(const State& state, int64_t features, int64_t width);
};

}  // namespace treadle::ml

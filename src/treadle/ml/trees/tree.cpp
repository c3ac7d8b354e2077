#include "treadle/ml/trees/tree.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/state.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {
namespace {

/// Adds the leaves of `count` rows to `sums`, whose rows are `outputs` apart. A few rows descend side by side, without
/// branching on their values, so that their waits for memory overlap.
void add_leaves(const Tree& tree, const double* rows, int64_t count, int64_t features, int64_t width, double* sums,
                int64_t outputs) {
  constexpr int64_t lanes = 8;
  const Tree::Node* nodes = tree.nodes.data();
  for (int64_t first = 0; first < count; first += lanes) {
    const int64_t used = std::min(lanes, count - first);
    std::array<uint32_t, lanes> places{};
    for (uint32_t moved = 1; moved != 0;) {
      moved = 0;
      for (int64_t lane = 0; lane < used; ++lane) {
        const Tree::Node& node = nodes[places[lane]];
        const uint32_t inner = ~static_cast<uint32_t>(node.feature >> 31);  // all ones, or none for a leaf
        const double value = rows[(first + lane) * features + (node.feature & inner)];
        const uint32_t right = uint32_t{value > node.threshold} | (uint32_t{std::isnan(value)} & ~node.missing_left);
        places[lane] = ((node.next + right) & inner) | (places[lane] & ~inner);
        moved |= inner;
      }
    }
    for (int64_t lane = 0; lane < used; ++lane) {
      const double* leaf = tree.values.data() + nodes[places[lane]].next * width;
      for (int64_t i = 0; i < width; ++i) sums[(first + lane) * outputs + i] += leaf[i];
    }
  }
}

void require_sound(bool sound, std::string_view what) {
  if (!sound) fail(ErrorKind::invalid_data, "The saved trees are damaged: {}. Fit the model again.", what);
}

}  // namespace

uint32_t Tree::split(uint32_t node, int32_t feature, double threshold, bool missing_left) {
  const auto left = static_cast<uint32_t>(nodes.size());
  nodes[node] = {.threshold = threshold, .feature = feature, .next = left, .missing_left = missing_left};
  nodes.resize(left + 2);
  return left;
}

std::vector<double> Ensemble::sum(const Matrix& x, int64_t outputs, ThreadPool& pool) const {
  std::vector<double> sums(x.rows() * outputs);
  const int64_t chunk = std::clamp<int64_t>(x.rows() / (4 * pool.workers()), 16, 2048);
  for_chunks(pool, x.rows(), chunk, [&](int64_t begin, int64_t end) {
    std::vector<double> buffer;
    const double* rows = x.read_rows(begin, end, buffer);
    for (int64_t i = 0; i < std::ssize(trees); ++i) {
      add_leaves(trees[i], rows, end - begin, x.columns(), width, &sums[begin * outputs + i * width % outputs],
                 outputs);
    }
  });
  return sums;
}

void Ensemble::save(State& state) const {
  std::vector<int64_t> sizes;
  std::vector<double> thresholds;
  std::vector<int32_t> links;
  std::vector<double> values;
  for (const Tree& tree : trees) {
    sizes.insert(sizes.end(), {std::ssize(tree.nodes), std::ssize(tree.values) / width});
    for (const Tree::Node& node : tree.nodes) {
      thresholds.push_back(node.threshold);
      links.insert(links.end(),
                   {node.feature, static_cast<int32_t>(node.next), static_cast<int32_t>(node.missing_left)});
    }
    values.insert(values.end(), tree.values.begin(), tree.values.end());
  }
  state.put("sizes", sizes, {std::ssize(trees), 2});  // nodes, and rows of values
  state.put("thresholds", thresholds);
  state.put("links", links, {std::ssize(thresholds), 3});  // feature, next, whether a missing value goes left
  state.put("values", values, {std::ssize(values) / width, width});
  state.put("importances", importances);
}

Ensemble Ensemble::load(const State& state, int64_t features, int64_t width) {
  Ensemble ensemble{.importances = state.get<double>("importances", {features}), .width = width};
  const auto sizes = state.get<int64_t>("sizes", {-1, 2});
  const auto thresholds = state.get<double>("thresholds");
  const auto links = state.get<int32_t>("links", {std::ssize(thresholds), 3});
  const auto values = state.get<double>("values", {-1, width});
  for (const std::vector<double>* numbers : {&thresholds, &values, &std::as_const(ensemble.importances)}) {
    require_sound(sci::all_finite(*numbers), "a number is not finite");
  }
  int64_t nodes_read = 0;
  auto value = values.begin();
  for (size_t i = 0; i < sizes.size(); i += 2) {
    const int64_t nodes = sizes[i];
    const int64_t leaves = sizes[i + 1];
    require_sound(nodes >= 1 && nodes <= std::ssize(thresholds) - nodes_read, "a count of nodes is impossible");
    require_sound(leaves >= 1 && leaves <= (values.end() - value) / width, "a count of leaves is impossible");
    Tree tree{.nodes = std::vector<Tree::Node>(nodes), .values = std::vector(value, value + leaves * width)};
    value += leaves * width;
    for (int64_t node = 0; node < nodes; ++node, ++nodes_read) {
      const int32_t feature = links[3 * nodes_read];
      const int32_t next = links[3 * nodes_read + 1];
      require_sound(feature >= -1 && feature < features, "a node tests a column that does not exist");
      require_sound(feature < 0 ? next >= 0 && next < leaves : next > node && next < nodes - 1, "a node leads astray");
      tree.nodes[node] = {thresholds[nodes_read], feature, static_cast<uint32_t>(next), links[3 * nodes_read + 2] != 0};
    }
    ensemble.trees.push_back(std::move(tree));
  }
  require_sound(nodes_read > 0 && nodes_read == std::ssize(thresholds) && value == values.end(),
                "the counts do not match the contents");
  return ensemble;
}

}  // namespace treadle::ml

// The permutation that brings together the rows that chose one layer of a stack.
#pragma once

#include <span>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {

/// A choice is one element of `choices`, and its place is its index once they are sorted by layer. All but the
/// constructor and the `add_` functions are for phases that follow its own.
class Grouping {
 public:
  /// A multiple of every product's tile, whose chunks stay in the second cache while a layer's panels pass.
  static constexpr int most_rows = 96;

  /// Neighbouring places of one layer.
  struct Group {
    int32_t layer;
    int32_t first;
    int32_t rows;
  };

  struct Place {
    int32_t index;
    int32_t group;
  };

  /// Adds the phase that sorts `choices`, which is not empty, among `count` layers.
  Grouping(const Node& node, Kernel& kernel, Tensor choices, int64_t count);

  int64_t choices() const { return choices_.count(); }
  int64_t layers() const { return count_; }
  Place place(int64_t choice) const { return data<Place>(places_)[choice]; }
  std::span<const Group> groups() const { return {data<Group>(groups_), static_cast<size_t>(*data<int32_t>(size_))}; }

  /// Adds the phase that undoes the permutation: each row of `out` is the sum of its choices' rows of `sorted`, times
  /// their optional `weights`, plus an optional `residual`.
  void add_gathering(Kernel& kernel, const Tensor& sorted, const Tensor& weights, const Tensor& residual,
                     const Tensor& out) const;

 private:
  void sort(std::string_view op) const;

  Tensor choices_;
  int64_t count_;
  Tensor places_;
  Tensor groups_;
  Tensor size_;  // of groups_
  Tensor next_;  // for each layer, the Place of its next choice
};

}  // namespace treadle::cpu

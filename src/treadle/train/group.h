#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "treadle/core/tensor.h"

namespace treadle::train {

/// The processes that train one model together. Each makes the same calls in the same order, and a call returns once
/// all have made it. This class itself is a group of one.
class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  /// How many of them share this machine.
  virtual int neighbours() const { return 1; }
  /// This one's place among those, from 0.
  virtual int local_rank() const { return 0; }

  /// Gives every rank the sums, bit for bit the same. The tensors are contiguous and f32.
  virtual void sum(std::span<const Tensor> /*tensors*/) {}
  virtual void sum(std::span<double> /*values*/) {}
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::span<std::byte> /*bytes*/) {}

  bool leads() const { return rank() == 0; }

  void wait_for_all() {
    double nothing = 0;
    sum(std::span(&nothing, 1));
  }
};

/// The job that Open MPI's `mpirun` started this process in, or else a group of one. A process that ends on an error
/// does not wait for the others, and `mpirun` then ends them.
std::unique_ptr<Group> join_group();

}  // namespace treadle::train

// Devices of several processes that exchange tensors directly, without their hosts.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "treadle/core/tensor.h"

namespace treadle {

class Peers {
 public:
  virtual ~Peers() = default;

  /// Queues the sum over all ranks of each contiguous f32 tensor, in place. Every rank passes the same shapes.
  virtual void sum(std::span<const Tensor> tensors) = 0;
};

struct PeerOptions {
  int rank = 0;
  int ranks = 1;
  /// Gives every rank the bytes of rank 0, by other means.
  std::function<void(std::span<std::byte>)> broadcast;
};

/// A second base of a `Backend` whose devices can do that.
class HasPeers {
 public:
  virtual ~HasPeers() = default;

  /// Returns once every rank has called it.
  virtual std::unique_ptr<Peers> join_peers(const PeerOptions& options) = 0;
};

}  // namespace treadle

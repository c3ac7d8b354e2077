#pragma once

#include <memory>
#include <mutex>

#include "treadle/base/thread_pool.h"
#include "treadle/core/backend.h"

namespace treadle::cpu {

/// Brings weights from host data to the CPU backend, a slice at a time, releasing each slice of the source.
class WeightLoader {
 public:
  WeightLoader(Backend& backend, ThreadPool& pool) : backend_(backend), pool_(pool) {}

  /// Shares the source's bytes, so that only the rows that are read become resident.
  Tensor in_place(const Tensor& source);
  Tensor plain(const Tensor& source, DType dtype);
  /// In the panels of linalg/panels.h.
  Tensor packed(const Tensor& source, DType dtype, int panel_rows);

 private:
  /// Weights lie end to end on huge pages, which a matrix of its own would only partly fill.
  std::shared_ptr<Storage> allocate(size_t size, Layout layout);
  void make_resident(HostBuffer& slab);

  Backend& backend_;
  ThreadPool& pool_;
  std::mutex mutex_;
  std::weak_ptr<Buffer> slab_;
  size_t slab_used_ = 0;
  size_t slab_resident_ = 0;
};

}  // namespace treadle::cpu

#pragma once

#include <optional>
#include <vector>

#include "treadle/core/program.h"
#include "treadle/engine/execution/page_table.h"
#include "treadle/engine/scheduling/sequence.h"
#include "treadle/nn/model.h"

namespace treadle {

/// The sequences that fill a step up to its bucket. They share a page that no sequence has ever taken.
struct Padding {
  int64_t sequences = 0;
  int64_t tokens = 0;  // in all
  PageId page = no_page;
  PageId window_page = no_page;

  int64_t length_of(int64_t sequence) const { return (tokens + sequence) / sequences; }
};

/// The tensors behind the scheduler's pools: every layer's pages and states, and the tables that lead to them.
class DeviceCache {
 public:
  DeviceCache(const LoadedModel& model, const Capacity& capacity);

  /// Sets the pools and tables of a batch of that many sequences.
  void attach(Batch& batch, int64_t sequences) const;
  /// Readies the device for a step: finds memory for new pages, copies pages and updates the tables.
  void prepare(const Plan& plan, const Pools& pools, const Padding& padding);

 private:
  /// The layers with a window, or those without.
  struct Group {
    std::vector<Tensor> pools;
    std::optional<PageTable> table;
    int64_t committed = 0;  // pages
    bool grows_ahead = false;
    Tensor copy_pages;  // i32 [2]: from and to
    std::optional<Program> copy;

    void commit(int64_t pages);
    void pad(int64_t first_row, const Padding& padding, PageId page);
    void copy_page(PageId from, PageId to);
  };

  std::vector<KvPages> pages_;
  std::vector<StatePools> states_;
  Group full_;
  Group windowed_;
};

}  // namespace treadle

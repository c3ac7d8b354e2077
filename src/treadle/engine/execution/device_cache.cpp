#include "treadle/engine/execution/device_cache.h"

#include <algorithm>

#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"

namespace treadle {
namespace {

constexpr uint64_t most_bytes_ahead = uint64_t{4} << 30;

int64_t page_bytes(const Tensor& pool) { return static_cast<int64_t>(pool.storage()->size) / pool.size(0); }

void commit_states(const std::vector<StatePools>& states, int64_t slots) {
  for (const StatePools& layer : states) {
    for (const Tensor& pool : layer) pool.storage()->buffer->commit(slots * page_bytes(pool));
  }
}

/// A pool's bytes as i32 [pages, words]. Whatever its layout, each page is one block of them.
Tensor as_rows(const Tensor& pool) {
  auto storage = std::make_shared<Storage>(*pool.storage());
  storage->layout = Layout::plain;
  return {std::move(storage), {{pool.size(0), page_bytes(pool) / 4}, DType::i32}};
}

}  // namespace

DeviceCache::DeviceCache(const LoadedModel& model, const Capacity& capacity) {
  const int64_t spare = capacity.pads_steps ? 1 : 0;  // a page, and a row of the tables
  for (const CacheSpec& spec : model.model->cache_specs()) {
    Group& group = spec.window > 0 ? windowed_ : full_;
    const int64_t count = spare + (spec.window > 0 ? capacity.window_pages : capacity.pages);
    const KvPages& pages = pages_.emplace_back(allocate_pages(spec, model.kv_type, count, *model.backend));
    for (const Tensor& pool : {pages.keys, pages.values}) {
      if (pool.defined()) group.pools.push_back(pool);
    }
  }
  for (Group* group : {&full_, &windowed_}) {
    if (!group->pools.empty())
      group->table.emplace(capacity.sequences + spare, pages_for(model.context), *model.backend);
    group->commit(1);
    group->grows_ahead = capacity.grows_ahead;
  }
  for (const StateSpec& spec : model.model->state_specs()) {
    states_.push_back(allocate_states(spec, capacity.state_slots, *model.backend));
  }
  commit_states(states_, 1);
}

void DeviceCache::attach(Batch& batch, int64_t sequences) const {
  batch.cache = pages_;
  batch.states = states_;
  if (full_.table) batch.page_table = full_.table->rows(sequences);
  if (windowed_.table) batch.window_page_table = windowed_.table->rows(sequences);
}

void DeviceCache::prepare(const Plan& plan, const Pools& pools, const Padding& padding) {
  full_.commit(pools.pages.touched());
  windowed_.commit(pools.window_pages.touched());
  commit_states(states_, pools.states.touched());
  for (const PageCopy& copy : plan.copies) (copy.windowed ? windowed_ : full_).copy_page(copy.from, copy.to);
  for (int64_t row = 0; row < std::ssize(plan.chunks); ++row) {
    const Sequence& sequence = *plan.chunks[row].sequence;
    if (full_.table) full_.table->set(row, sequence.pages);
    if (windowed_.table) windowed_.table->set(row, sequence.window_pages);
  }
  full_.pad(std::ssize(plan.chunks), padding, padding.page);
  windowed_.pad(std::ssize(plan.chunks), padding, padding.window_page);
}

void DeviceCache::Group::pad(int64_t first_row, const Padding& padding, PageId page) {
  if (!table || padding.sequences == 0) return;
  commit(page + 1);
  for (int64_t index = 0; index < padding.sequences; ++index) {
    table->set(first_row + index, std::vector(pages_for(padding.length_of(index)), page));
  }
}

void DeviceCache::Group::commit(int64_t pages) {
  if (pages <= committed || pools.empty()) return;
  if (grows_ahead) {
    uint64_t bytes = 0;
    for (const Tensor& pool : pools) bytes += page_bytes(pool);
    const auto most = static_cast<int64_t>(std::min(pools[0].backend().free_memory() / 4, most_bytes_ahead) / bytes);
    pages = std::min(pages + std::min(pages, most), pools[0].size(0));
  }
  for (const Tensor& pool : pools) pool.storage()->buffer->commit(pages * page_bytes(pool));
  committed = pages;
}

void DeviceCache::Group::copy_page(PageId from, PageId to) {
  if (pools.empty() || from == to) return;
  if (!copy) {
    Backend& backend = pools[0].backend();
    copy_pages = Tensor::zeros({{2}, DType::i32}, backend);
    copy = Program::capture(backend, [&] {
      for (const Tensor& pool : pools) {
        const Tensor rows = as_rows(pool);
        put(rows, copy_pages.slice(0, 1, 2), take(rows, copy_pages.slice(0, 0, 1)));
      }
      return std::vector<Tensor>();
    });
  }
  copy_pages.write(std::vector{from, to});
  copy->run();
}

}  // namespace treadle

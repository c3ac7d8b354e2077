#include "treadle/backends/cuda/hopper_ptx.cuh"

#include <array>
#include <functional>
#include <vector>

#include "cuda.h"

namespace treadle::cuda::ptx {
namespace {

using emulator::bits_as;
using emulator::fault;

/// One thread's unfinished work of one kind.
class Groups {
 public:
  void add(std::function<void()> work) { work_.emplace_back(closed_, std::move(work)); }
  void close() { ++closed_; }
  bool empty() const { return work_.empty(); }

  void finish(int pending) {
    auto next = work_.begin();
    for (; next != work_.end() && next->first < closed_ - pending; ++next) next->second();
    work_.erase(work_.begin(), next);
  }

 private:
  std::vector<std::pair<int, std::function<void()>>> work_;
  int closed_ = 0;
};

std::array<Groups, emulator::most_threads> products, stores;

uint32_t offset_of(const void* shared) {
  const ptrdiff_t offset = static_cast<const char*>(shared) - emulator::dynamic_shared();
  if (offset < 0 || static_cast<size_t>(offset) >= emulator::most_shared_bytes)
    fault("a tile is not in dynamic shared memory");
  return static_cast<uint32_t>(offset);
}

float widen(uint16_t bits, bool is_half) { return is_half ? +bits_as<half>(bits) : +bits_as<nv_bfloat16>(bits); }

using Row = std::array<float, 16>;

Row read_row(uint64_t descriptor, uint32_t i, bool transposed, bool is_half) {
  constexpr Swizzle modes[] = {Swizzle::none, Swizzle::bytes128, Swizzle::bytes64, Swizzle::bytes32};
  const Swizzle swizzle = modes[descriptor >> 62];
  const auto width = static_cast<uint32_t>(swizzle);
  const auto field = [&](int shift) { return static_cast<uint32_t>(descriptor >> shift & 0x3fff) * 16; };
  const bool swapped = transposed && swizzle == Swizzle::none;
  const uint32_t panel = field(swapped ? 32 : 16);
  const uint32_t eight_rows = field(swapped ? 16 : 32);
  const char* shared = emulator::dynamic_shared();
  Row values;
  for (uint32_t k = 0; k < 16; ++k) {
    const uint32_t row = transposed ? k : i;
    const uint32_t byte = 2 * (transposed ? i : k);
    const uint32_t offset = field(0) + row % 8 * width + row / 8 * eight_rows + byte % width + byte / width * panel;
    values[k] = widen(*reinterpret_cast<const uint16_t*>(shared + swizzled(offset, swizzle)), is_half);
  }
  return values;
}

void multiply(const twin::Product& product, std::array<Row, 2> rows) {
  const int lane = emulator::lane();
  for (int lower = 0; lower < 2 && product.a_registers == nullptr; ++lower) {
    const int row = emulator::thread_in_block() / 32 % 4 * 16 + lower * 8 + lane / 4;
    rows[lower] = read_row(product.a, row, product.transpose_a, product.is_half);
  }
  for (size_t own = 0; own < product.sums.size() / 2; ++own) {
    const Row column = read_row(product.b, own / 2 * 8 + lane % 4 * 2 + own % 2, product.transpose_b, product.is_half);
    for (size_t lower = 0; lower < 2; ++lower) {
      float& sum = product.sums[own / 2 * 4 + lower * 2 + own % 2];
      if (!product.adds) sum = 0;
      for (int k = 0; k < 16; ++k) sum += rows[lower][k] * column[k];
    }
  }
}

/// Calls `visit(offset in shared memory, element of the tensor or null)` for a whole box, and returns its bytes.
template <class Visit>
uint32_t walk_box(uint32_t tile, const CUtensorMap& map, std::span<const int> at, Visit visit) {
  if (static_cast<int>(at.size()) != map.rank) fault("a tensor copy has another rank than its map");
  if (tile % 128 != 0 || at[0] * map.strides[0] % 16 != 0) fault("a misaligned tensor copy");
  int count = 1;
  for (int axis = 0; axis < map.rank; ++axis) count *= map.box[axis];
  for (int i = 0; i < count; ++i) {
    int64_t offset = 0;
    bool inside = true;
    for (int axis = 0, rest = i; axis < map.rank; rest /= map.box[axis++]) {
      const int64_t place = at[axis] + rest % map.box[axis];
      inside &= place >= 0 && place < map.sizes[axis];
      offset += place * map.strides[axis];
    }
    visit(swizzled(tile + i * map.strides[0], static_cast<Swizzle>(map.swizzle)),
          inside ? map.start + offset : nullptr);
  }
  return count * map.strides[0];
}

}  // namespace

void store_matrices(void* row, const uint32_t (&from)[4]) {
  const int lane = emulator::lane();
  const emulator::Lanes& lanes = emulator::exchange(from);
  uint32_t words[4];
  for (int part = 0; part < 4; ++part) words[part] = lanes.of<uint32_t[4]>(lane % 8 * 4 + part)[lane / 8];
  *static_cast<uint4*>(row) = bits_as<uint4>(words);
  __syncwarp();
}

uint64_t twin::describe(const void* start, Swizzle swizzle, uint32_t panel_bytes, uint32_t eight_rows_bytes,
                        bool transposed) {
  const auto width = static_cast<uint32_t>(swizzle);
  const uint64_t mode = (7 - __builtin_ctz(width) + 1) % 4;
  uint64_t leading = panel_bytes;
  uint64_t stride = eight_rows_bytes != 0 ? eight_rows_bytes : 8 * width;
  if (transposed && swizzle == Swizzle::none) std::swap(leading, stride);
  if ((offset_of(start) | leading | stride) % 16 != 0) fault("a misaligned tile");
  return offset_of(start) / 16 | leading / 16 << 16 | stride / 16 << 32 | mode << 62;
}

void twin::start(const Product& product) {
  std::array<Row, 2> rows = {};
  if (const uint32_t* a = product.a_registers) {
    const emulator::Lanes& lanes = emulator::exchange(make_uint4(a[0], a[1], a[2], a[3]));
    for (int lower = 0; lower < 2; ++lower) {
      for (int k = 0; k < 16; ++k) {
        const auto& words = lanes.of<uint16_t[4][2]>(emulator::lane() / 4 * 4 + k % 8 / 2);
        rows[lower][k] = widen(words[k / 8 * 2 + lower][k % 2], product.is_half);
      }
    }
  }
  products[emulator::thread_slot()].add([product, rows] { multiply(product, rows); });
}

void commit_products() { products[emulator::thread_slot()].close(); }

void twin::finish_products(int pending_groups) {
  products[emulator::thread_slot()].finish(pending_groups);
  emulator::warpgroup_barrier();
}

void twin::load(void* tile, const TensorMap& map, std::span<const int> at, uint64_t* barrier, unsigned blocks) {
  const auto tensor = bits_as<CUtensorMap>(map);
  for (int rank = 0; blocks >> rank != 0; ++rank) {
    if ((blocks >> rank & 1) == 0) continue;
    char* shared = emulator::dynamic_shared(rank);
    const uint32_t bytes = walk_box(offset_of(tile), tensor, at, [&](uint32_t offset, const char* element) {
      constexpr char zeros[4] = {};
      std::memcpy(shared + offset, element != nullptr ? element : zeros, tensor.strides[0]);
    });
    report_bytes(rank == cluster_rank() ? barrier : in_block(barrier, rank), bytes);
  }
}

void twin::store(const void* tile, const TensorMap& map, std::span<const int> at, bool adds) {
  stores[emulator::thread_slot()].add(
      [tile = offset_of(tile), tensor = bits_as<CUtensorMap>(map), at = std::vector(at.begin(), at.end()), adds] {
        const char* shared = emulator::dynamic_shared();
        walk_box(tile, tensor, at, [&](uint32_t offset, char* element) {
          if (element == nullptr) return;
          if (adds) {
            *reinterpret_cast<float*>(element) += *reinterpret_cast<const float*>(shared + offset);
          } else {
            std::memcpy(element, shared + offset, tensor.strides[0]);
          }
        });
      });
}

void commit_stores() { stores[emulator::thread_slot()].close(); }

void twin::finish_stores(int pending_groups) { stores[emulator::thread_slot()].finish(pending_groups); }

}  // namespace treadle::cuda::ptx

void emulator::check_hopper_work_done() {
  using namespace treadle::cuda::ptx;
  if (!products[thread_slot()].empty()) fault("a thread returns before its products are done");
  if (!stores[thread_slot()].empty()) fault("a thread returns before its stores have read their tiles");
}

// How Hopper's copy engine (TMA) is told about a tensor.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace treadle::cuda {

/// The width in bytes of a tile's rows in shared memory, within which their 16-byte pieces are permuted. Such a tile
/// starts at a multiple of eight rows' bytes.
enum class Swizzle : uint8_t { none = 16, bytes32 = 32, bytes64 = 64, bytes128 = 128 };

/// Where the byte lies that would be at `offset` in a tile without swizzling.
constexpr uint32_t swizzled(uint32_t offset, Swizzle swizzle = Swizzle::bytes128) {
  return offset ^ (offset >> 3 & (static_cast<uint32_t>(swizzle) - 16));
}

/// A kernel takes it as a `const __grid_constant__` parameter, or inside one.
struct alignas(64) TensorMap {
  uint64_t opaque[16];
};

struct MapAxis {
  int64_t size;
  int64_t stride_bytes;  // a multiple of 16; the first axis is contiguous, and its stride is the element's size
  int box;               // how much of the axis one copy takes: at most 256
};

/// Axes go from the fastest to the slowest, and there are two to five. Elements have 1, 2 or 4 bytes, and those of 4
/// count as f32. `start` is aligned to 16 bytes. With swizzling, the first axis's box has exactly that width.
TensorMap make_tensor_map(const void* start, std::initializer_list<MapAxis> axes, Swizzle swizzle = Swizzle::bytes128);

}  // namespace treadle::cuda

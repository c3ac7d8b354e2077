// Tensor maps, with the limits that the driver puts on them.
#include "cuda.h"
#include "cuda_runtime.h"

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* start,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* /*steps*/, int /*interleave*/, CUtensorMapSwizzle swizzle,
                                int /*promotion*/, int /*fill*/) {
  if (rank < 2 || rank > 5) return cudaErrorInvalidValue;
  const uint32_t row_bytes = box[0] * type;
  bool valid = start != nullptr && reinterpret_cast<uintptr_t>(start) % 16 == 0 && row_bytes % 16 == 0;
  valid &= swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes == static_cast<uint32_t>(swizzle);
  *map = {.start = static_cast<char*>(start), .rank = static_cast<int>(rank), .swizzle = swizzle};
  for (uint32_t axis = 0; axis < rank; ++axis) {
    map->sizes[axis] = static_cast<int64_t>(sizes[axis]);
    map->strides[axis] = axis == 0 ? int64_t{type} : static_cast<int64_t>(strides[axis - 1]);
    map->box[axis] = static_cast<int>(box[axis]);
    valid &= sizes[axis] >= 1 && sizes[axis] <= uint64_t{1} << 32 && box[axis] >= 1 && box[axis] <= 256;
    valid &= axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40);
  }
  return valid ? cudaSuccess : cudaErrorInvalidValue;
}

#include "treadle/backends/cuda/tensor_map.h"

#include <bit>
#include <vector>

#include "treadle/backends/cuda/driver.h"

namespace treadle::cuda {
namespace {

CUtensorMapDataType type_of(cuuint64_t bytes) {
  if (bytes == 4) return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  return bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
}

CUtensorMapSwizzle mode_of(Swizzle swizzle) {
  switch (swizzle) {
    case Swizzle::bytes32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case Swizzle::bytes64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case Swizzle::bytes128: return CU_TENSOR_MAP_SWIZZLE_128B;
    default: return CU_TENSOR_MAP_SWIZZLE_NONE;
  }
}

}  // namespace

TensorMap make_tensor_map(const void* start, std::initializer_list<MapAxis> axes, Swizzle swizzle) {
  static auto* const encode = find_in_driver<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  std::vector<cuuint64_t> sizes;
  std::vector<cuuint64_t> strides;
  std::vector<cuuint32_t> box;
  for (const MapAxis& axis : axes) {
    sizes.push_back(axis.size);
    strides.push_back(axis.stride_bytes);
    box.push_back(axis.box);
  }
  const std::vector<cuuint32_t> steps(axes.size(), 1);
  CUtensorMap map = {};
  check(encode(&map, type_of(strides[0]), static_cast<cuuint32_t>(axes.size()), const_cast<void*>(start), sizes.data(),
               strides.data() + 1, box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, mode_of(swizzle),
               CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a tensor to the copy engine");
  return std::bit_cast<TensorMap>(map);
}

}  // namespace treadle::cuda

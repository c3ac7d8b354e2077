// Which formats each set of kernels chooses between.
#pragma once

#include "treadle/backends/cuda/linalg/checkpoint_units.cuh"
#include "treadle/backends/cuda/linalg/codebook_units.cuh"
#include "treadle/backends/cuda/linalg/narrow_units.cuh"
#include "treadle/quant/narrow_packing.h"

namespace treadle::cuda {

/// As `with_unit`, which has the common set. It does nothing for a format outside `set`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <FormatSet set, class Use>
__host__ __device__ __forceinline__ void with_unit_in(DType dtype, Use&& use) {
  if constexpr (set == FormatSet::common) {
    with_unit(dtype, use);
  } else {
    switch (dtype) {
      case DType::q2_k: return use(Unit<DType::q2_k>());
      case DType::q3_k: return use(Unit<DType::q3_k>());
      case DType::iq4_nl: return use(Unit<DType::iq4_nl>());
      case DType::iq4_xs: return use(Unit<DType::iq4_xs>());
      case DType::iq1_s: return use(Unit<DType::iq1_s>());
      case DType::iq1_m: return use(Unit<DType::iq1_m>());
      case DType::iq2_xxs: return use(Unit<DType::iq2_xxs>());
      case DType::iq2_xs: return use(Unit<DType::iq2_xs>());
      case DType::iq2_s: return use(Unit<DType::iq2_s>());
      case DType::iq3_xxs: return use(Unit<DType::iq3_xxs>());
      case DType::iq3_s: return use(Unit<DType::iq3_s>());
      case DType::tq1_0: return use(Unit<DType::tq1_0>());
      case DType::tq2_0: return use(Unit<DType::tq2_0>());
      case DType::int4: return use(Unit<DType::int4>());
      case DType::nf4: return use(Unit<DType::nf4>());
      case DType::fp8: return use(Unit<DType::fp8>());
      default: return;
    }
  }
}

/// On the host, for a kernel that has one format.
template <class Use>
void with_any_unit(DType dtype, const Use& use) {
  with_unit_in<FormatSet::common>(dtype, use);
  with_unit_in<FormatSet::extra>(dtype, use);
}

/// The one of a kernel's two instances that has `dtype`.
template <class Kernel>
Kernel kernel_for(DType dtype, Kernel common, Kernel extra) {
  return unit_shape(dtype).set == FormatSet::common ? common : extra;
}

}  // namespace treadle::cuda

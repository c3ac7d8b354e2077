#include "treadle/ops/training/overwrite.h"

#include "treadle/ops/index/put.h"
#include "treadle/ops/shape/constant.h"

namespace treadle {

void overwrite(const Tensor& target, const Tensor& values) {
  put(target.unsqueeze(0), arange(1, target.backend()), values.unsqueeze(0));
}

}  // namespace treadle

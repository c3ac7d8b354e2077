#include "ops/placing.h"

#include "treadle/core/backend.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

Tensor place(const Array& array, Backend& backend) {
  const TensorSpec spec{array.shape, array.dtype};
  switch (array.placement) {
    case Placement::absent: return {};
    case Placement::plain: return Tensor::zeros(spec, backend);
    case Placement::keys: return backend.allocate_cache(spec, Layout::keys);
    case Placement::values: return backend.allocate_cache(spec, Layout::values);
    default: break;
  }
  const Tensor source = Tensor::on_host(spec);
  source.write_bytes(array.bytes);
  return backend.load_weight(source,
                             {.use = array.placement == Placement::matrix ? WeightUse::matrix : WeightUse::table});
}

}  // namespace

Tensors place(const Arrays& arrays, Backend& backend) {
  Tensors tensors;
  for (const Array& array : arrays) tensors.push_back(place(array, backend));
  return tensors;
}

void write_inputs(const Arrays& arrays, const Tensors& tensors) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (arrays[i].placement == Placement::plain) tensors[i].write_bytes(arrays[i].bytes);
  }
}

Arrays read(const Tensors& tensors) {
  Arrays arrays;
  for (const Tensor& tensor : tensors) {
    std::vector<std::byte> bytes(tensor.bytes());
    contiguous(tensor).read_bytes(bytes);
    arrays.push_back(array_from_bytes({tensor.shape(), tensor.dtype()}, std::move(bytes)));
  }
  return arrays;
}

}  // namespace treadle::testing

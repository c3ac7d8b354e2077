#include "treadle/backends/cuda/strided.cuh"

namespace treadle::cuda {
namespace {

template <class Word>
struct TakeRows {
  __device__ void operator()(int64_t i) const {
    const int32_t row = indices[i / row_words];
    y[i] = in_range(row, rows, fault) ? x[row * step + i % row_words] : Word{};
  }

  const Word* x;
  int64_t rows;
  int64_t step;
  int64_t row_words;
  const int32_t* indices;
  Word* y;
  Fault fault;
};

/// Declines where a row is not made of aligned words.
template <class Word>
bool take_as(const Node& node, const Fault& fault, const Stream& stream) {
  constexpr int64_t word = sizeof(Word);
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  const int64_t row_bytes = y.bytes() / node.inputs[1].count();
  const int64_t step = byte_size(x.dtype(), x.strides()[0]);
  if ((reinterpret_cast<intptr_t>(data<void>(x)) | row_bytes | step) % word != 0) return false;
  launch_values(stream, y.bytes() / word,
                TakeRows<Word>{data<Word>(x), x.size(0), step / word, row_bytes / word, data<int32_t>(node.inputs[1]),
                               data<Word>(y), fault});
  return true;
}

struct TakeAlong {
  __device__ void operator()(int64_t i) const {
    const int32_t place = indices[i / indices.length][i % indices.length];
    y[i] = in_range(place, x.length, fault) ? x[i / indices.length][place] : 0;
  }

  Lines<const uint32_t> x;
  Lines<const int32_t> indices;
  uint32_t* y;
  Fault fault;
};

}  // namespace

bool take_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (!is_plain(node) || !is_dense(node.inputs[1]) || !(is_dense(x) || is_dense(x.slice(0, 0, 1)))) return false;
  if (node.outputs[0].count() == 0) return true;
  kernel.add_launch([node, fault = index_fault(kernel, "take")](const Stream& stream) {
    if (!take_as<uint4>(node, fault, stream) && !take_as<uint32_t>(node, fault, stream))
      take_as<uint8_t>(node, fault, stream);
  });
  return true;
}

bool take_along_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  kernel.add_launch([node, fault = index_fault(kernel, "take_along")](const Stream& stream) {
    launch_values(stream, node.outputs[0].count(),
                  TakeAlong{Lines<const uint32_t>(node.inputs[0]), Lines<const int32_t>(node.inputs[1]),
                            data<uint32_t>(node.outputs[0]), fault});
  });
  return true;
}

}  // namespace treadle::cuda

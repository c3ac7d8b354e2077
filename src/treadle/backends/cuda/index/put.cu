#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/index/put.h"

namespace treadle::cuda {
namespace {

/// A block for each row. It writes unless a later row has the same index, or any index is bad.
template <class Word>
struct PutRows {
  __device__ void operator()(int64_t row) const {
    const int32_t place = indices[row];
    int objections = 0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) {
      if (!in_range(indices[i], target_rows, fault) || (i > row && indices[i] == place)) ++objections;
    }
    if (block_reduce(objections, Add()) > 0) return;
    for (int64_t i = threadIdx.x; i < row_words; i += blockDim.x)
      target[place * row_words + i] = rows[row * row_words + i];
  }

  Word* target;
  int64_t target_rows;
  const int32_t* indices;
  int64_t count;
  const Word* rows;
  int64_t row_words;
  Fault fault;
};

/// Declines where a row is not made of aligned words.
template <class Word>
bool put_as(const Node& node, const Fault& fault, const Stream& stream) {
  constexpr int64_t word = sizeof(Word);
  Word* target = data<Word>(node.inputs[0]);
  const Word* rows = data<Word>(node.inputs[2]);
  const int64_t count = node.inputs[1].count();
  const int64_t row_bytes = node.inputs[2].bytes() / count;
  if ((reinterpret_cast<intptr_t>(target) | reinterpret_cast<intptr_t>(rows) | row_bytes) % word != 0) return false;
  launch_lines(stream, count, count + row_bytes / word,
               PutRows<Word>{target, node.inputs[0].size(0), data<int32_t>(node.inputs[1]), count, rows,
                             row_bytes / word, fault});
  return true;
}

/// One block, so that a bad index anywhere leaves all of the target as it was.
struct CountBadIndices {
  __device__ void operator()(int64_t /*line*/) const {
    int bad = 0;
    for (int64_t i = threadIdx.x; i < count; i += blockDim.x) bad += in_range(indices[i], size, fault) ? 0 : 1;
    bad = block_reduce(bad, Add());
    if (threadIdx.x == 0) *result = bad;
  }

  Values<const int32_t> indices;
  int64_t count;
  int64_t size;
  int* result;
  Fault fault;
};

/// Threads share out the target's places, so that one of them sees every repeat of an index, in order.
template <class T>
struct PutAlong {
  __device__ void operator()(int64_t line) const {
    if (*bad_indices > 0) return;
    T* row = target[line].first;
    const Line<const int32_t> places = indices[line];
    const Line<const T> sources = values[line];
    for (int64_t i = 0; i < indices.length; ++i) {
      const auto place = static_cast<unsigned>(places[i]);
      if (place % blockDim.x == threadIdx.x)
        row[place] = combine == Combine::add ? row[place] + sources[i] : sources[i];
    }
  }

  Lines<T> target;
  Lines<const int32_t> indices;
  Lines<const T> values;
  Combine combine;
  const int* bad_indices;
};

template <class T>
void put_along_as(const Node& node, const int* bad_indices, const Stream& stream) {
  const Tensor& indices = node.inputs[1];
  launch_lines(
      stream, line_count(indices), indices.size(-1) / 8,
      PutAlong<T>{Lines<T>(node.inputs[0]), Lines<const int32_t>(indices),
                  Lines<const T>(node.inputs[2].broadcast_to(indices.shape())), node.get<Combine>(), bad_indices});
}

}  // namespace

bool put_kernel(const Node& node, Kernel& kernel) {
  if (!is_dense(node.inputs[0]) || !is_dense(node.inputs[1]) || !is_dense(node.inputs[2])) return false;
  if (node.inputs[1].count() == 0) return true;
  kernel.add_launch([node, fault = index_fault(kernel, "put")](const Stream& stream) {
    if (!put_as<uint4>(node, fault, stream) && !put_as<uint32_t>(node, fault, stream))
      put_as<uint8_t>(node, fault, stream);
  });
  return true;
}

bool put_along_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor bad = kernel.add_workspace(sizeof(int));
  kernel.add_launch([node, bad, fault = index_fault(kernel, "put_along")](const Stream& stream) {
    const Tensor& target = node.inputs[0];
    const Tensor& indices = node.inputs[1];
    launch_lines(stream, 1, indices.count(),
                 CountBadIndices{{indices, indices.shape()}, indices.count(), target.size(-1), data<int>(bad), fault});
    (target.dtype() == DType::f32 ? put_along_as<float> : put_along_as<uint32_t>)(node, data<int>(bad), stream);
  });
  return true;
}

}  // namespace treadle::cuda

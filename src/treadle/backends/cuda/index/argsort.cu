#include "treadle/backends/cuda/rank.cuh"
#include "treadle/backends/cuda/strided.cuh"
#include "treadle/ops/index/argsort.h"

namespace treadle::cuda {
namespace {

// A bitonic sort of ranks, the highest first. Lines are padded to a power of two with ranks of 0. Exchanges at short
// distances are done in shared memory, a tile at a time.
constexpr int64_t most_in_tile = 4096;

/// Puts in order the two ranks of one pair at `distance`, within runs of `run` that alternate in direction.
__device__ void exchange(Rank* ranks, int64_t pair, int64_t distance, int64_t run, int64_t first_place) {
  const int64_t low = 2 * pair - (pair & (distance - 1));
  const Rank a = ranks[low];
  const Rank b = ranks[low + distance];
  if ((a < b) != (((first_place + low) & run) == 0)) return;
  ranks[low] = b;
  ranks[low + distance] = a;
}

template <class T>
struct MakeRanks {
  __device__ void operator()(int64_t i) const {
    const int64_t place = i % padded;
    ranks[i] = place < x.length ? rank_of(x[i / padded][place], place) ^ reversal : 0;
  }

  Lines<const T> x;
  Rank reversal;  // the bits of the value, for an ascending order
  int64_t padded;
  Rank* ranks;
};

struct SortTile {
  __device__ void operator()(int64_t index) const {
    __shared__ Rank near[most_in_tile];
    Rank* own = ranks + index * tile;
    const int64_t first_place = index * tile % padded;
    for (int64_t i = threadIdx.x; i < tile; i += blockDim.x) near[i] = own[i];
    for (int64_t run = last_run > tile ? last_run : 2; run <= last_run; run *= 2) {
      for (int64_t distance = (run < tile ? run : tile) / 2; distance > 0; distance /= 2) {
        __syncthreads();
        for (int64_t pair = threadIdx.x; pair < tile / 2; pair += blockDim.x)
          exchange(near, pair, distance, run, first_place);
      }
    }
    __syncthreads();
    for (int64_t i = threadIdx.x; i < tile; i += blockDim.x) own[i] = near[i];
  }

  Rank* ranks;
  int64_t padded;
  int64_t tile;
  int64_t last_run;
};

struct ExchangeFar {
  __device__ void operator()(int64_t pair) const {
    exchange(ranks + pair / (padded / 2) * padded, pair % (padded / 2), distance, run, 0);
  }

  Rank* ranks;
  int64_t padded;
  int64_t distance;
  int64_t run;
};

struct ReadIndices {
  __device__ void operator()(int64_t i) const { y[i] = index_of(ranks[i / length * padded + i % length]); }

  const Rank* ranks;
  int64_t padded;
  int64_t length;
  int32_t* y;
};

template <class T>
void sort_lines(const Node& node, Rank* ranks, int64_t padded, const Stream& stream) {
  const Tensor& x = node.inputs[0];
  const int64_t count = line_count(x) * padded;
  const int64_t tile = padded < most_in_tile ? padded : most_in_tile;
  const Rank reversal = node.get<SortOrder>() == SortOrder::ascending ? ~Rank{0} << 32 : 0;
  launch_values(stream, count, MakeRanks<T>{Lines<const T>(x), reversal, padded, ranks});
  for (int64_t run = tile; run <= padded; run *= 2) {
    for (int64_t distance = run / 2; distance >= tile; distance /= 2)
      launch_values(stream, count / 2, ExchangeFar{ranks, padded, distance, run});
    launch_lines(stream, count / tile, tile, SortTile{ranks, padded, tile, run});
  }
  launch_values(stream, x.count(), ReadIndices{ranks, padded, x.size(-1), data<int32_t>(node.outputs[0])});
}

}  // namespace

bool argsort_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& x = node.inputs[0];
  int64_t padded = 1;
  while (padded < x.size(-1)) padded *= 2;
  const Tensor ranks = kernel.add_workspace(line_count(x) * padded * static_cast<int64_t>(sizeof(Rank)));
  const auto work = x.dtype() == DType::f32 ? sort_lines<float> : sort_lines<int32_t>;
  kernel.add_launch([=](const Stream& stream) { work(node, data<Rank>(ranks), padded, stream); });
  return true;
}

}  // namespace treadle::cuda

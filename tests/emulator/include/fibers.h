// A GPU's threads on one CPU thread. Clusters run one after another. Each of their threads is a fiber, which runs
// until it has to wait for another. Static shared memory exists once, so blocks in a cluster may use only the dynamic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned width = 1, unsigned height = 1, unsigned depth = 1) : x(width), y(height), z(depth) {}
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

inline constexpr int most_cluster_blocks = 8;
inline constexpr int most_threads = most_cluster_blocks * 1024;

/// Runs `body(closure)` as every thread. Launches alternate between rising and falling order of blocks and warps, so
/// that a result which depends on the order changes from run to run.
void run_grid(dim3 grid, dim3 threads, int cluster_blocks, size_t shared_bytes, void (*body)(const void*),
              const void* closure);

/// Ends the process, naming the thread.
[[noreturn]] void fault(const char* what);

int lane();
/// Below `most_threads`, and different for all threads that run together.
int thread_slot();
int thread_in_block();
int cluster_rank();
/// Starts as NaN in every block.
char* dynamic_shared(int rank = cluster_rank());

/// Lets other threads run for as long as `word` has this value.
void wait_while(const uint8_t& word, uint8_t value);
/// Arrives at one of the block's barriers. 0 threads means all that have not returned.
void block_barrier(int barrier, int threads, bool wait);
void warpgroup_barrier();
void cluster_barrier();
/// __syncthreads, returning how many threads passed true.
int block_count(bool vote);

/// What each lane of a warp passed to `exchange`. It stays valid until the caller's next exchange.
struct Lanes {
  static constexpr size_t most_bytes = 64;
  alignas(16) char bytes[32][most_bytes];

  template <class T>
  const T& of(int lane) const {
    return *reinterpret_cast<const T*>(bytes[lane]);
  }
};
/// Waits for the warp's other lanes. One that has returned passes zeros.
const Lanes& exchange_bytes(const void* bytes, size_t size);
template <class T>
const Lanes& exchange(const T& value) {
  static_assert(sizeof(T) <= Lanes::most_bytes);
  return exchange_bytes(&value, sizeof(T));
}

/// Asynchronous copies happen as late as they may, so that a missing wait shows. A null source stands for zeros.
void start_copy(void* to, const void* from);
void commit_copies();
void finish_copies(int pending_groups);
/// Faults if this thread has unfinished products or tensor stores.
void check_hopper_work_done();

template <class To, class From>
To bits_as(const From& from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace emulator

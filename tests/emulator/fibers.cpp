#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "cuda_runtime.h"
#include "treadle/backends/cuda/exchange_ptx.cuh"

// Saves the registers that a call must keep, and continues on another stack. swapcontext would make a system call.
extern "C" void switch_stack(void** save, void* resume);
asm(R"(.text
.globl switch_stack
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret)");

namespace emulator {
namespace {

constexpr size_t guard_bytes = 1024;
constexpr size_t stack_bytes = (128 << 10) + 320;  // not a power of two, or every stack's top would share cache sets

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Thread {
  void* stack = nullptr;
  dim3 index;
  bool returned = false;
  const uint8_t* awaited = nullptr;
  uint8_t stale_value = 0;
  int copy_groups = 0;
  std::vector<Copy> copies;

  bool can_run() const { return !returned && (awaited == nullptr || *awaited != stale_value); }
};

struct Barrier {
  int arrived = 0;
  uint8_t phase = 0;

  void open_at(int count) {
    if (arrived < count || arrived == 0) return;
    arrived = 0;
    ++phase;
  }
};

struct Warp {
  int live = 0;
  uint32_t returned = 0;
  Barrier barrier;
  std::array<Lanes, 2> exchanges;  // a lane may start the next one while another still reads this one
};

struct Block {
  dim3 index;
  int live = 0;
  std::array<Barrier, 16> barriers;
  std::array<Barrier, 8> warpgroups;
  std::array<int, 2> votes;
  alignas(1024) char shared[most_shared_bytes + guard_bytes];
};

/// A block's threads have consecutive slots, in whole warps.
struct Cluster {
  int block_count = 0;
  int block_size = 0;
  int block_slots = 0;
  int live = 0;
  int current = 0;
  bool falling = false;
  void (*body)(const void*) = nullptr;
  const void* closure = nullptr;
  void* host_stack = nullptr;
  Barrier barrier;
  std::array<Thread, most_threads> threads;
  std::array<Warp, most_threads / 32> warps;
  std::array<Block, most_cluster_blocks> blocks;
} cluster;

Block& own_block() { return cluster.blocks[cluster_rank()]; }

void arrive(Barrier& barrier, int threads, bool wait) {
  const uint8_t phase = barrier.phase;
  ++barrier.arrived;
  barrier.open_at(threads);
  if (wait) wait_while(barrier.phase, phase);
}

/// Stays in the current warp for as long as that can run, unless it comes last.
int next_thread(bool current_comes_last = false) {
  const int warps = cluster.block_count * cluster.block_slots / 32;
  for (int step = current_comes_last ? 1 : 0; step <= warps; ++step) {
    const int warp = (cluster.current / 32 + (cluster.falling ? warps - step : step)) % warps;
    for (int offset = 1; offset <= 32; ++offset) {
      const int thread = warp * 32 + (cluster.current + offset) % 32;
      if (cluster.threads[thread].can_run()) return thread;
    }
  }
  fault("deadlock: every thread waits");
}

void resume(int thread, void** save) {
  cluster.current = thread;
  threadIdx = cluster.threads[thread].index;
  blockIdx = own_block().index;
  switch_stack(save, cluster.threads[thread].stack);
}

[[noreturn]] void thread_main() {
  cluster.body(cluster.closure);
  finish_copies(-1);
  check_hopper_work_done();
  Thread& self = cluster.threads[cluster.current];
  Warp& warp = cluster.warps[cluster.current / 32];
  self.returned = true;
  warp.returned |= 1U << lane();
  warp.barrier.open_at(--warp.live);
  own_block().barriers[0].open_at(--own_block().live);
  cluster.barrier.open_at(--cluster.live);
  if (cluster.live == 0) switch_stack(&self.stack, cluster.host_stack);
  resume(next_thread(), &self.stack);
  std::abort();
}

void* fresh_stack(int thread) {
  static char* const stacks = static_cast<char*>(mmap(nullptr, most_threads * stack_bytes, PROT_READ | PROT_WRITE,
                                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  auto* top = reinterpret_cast<void**>(stacks + (thread + 1) * stack_bytes);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void*>(&thread_main);
  return top - 8;  // below it, the six registers that switch_stack pops
}

void start_block(int rank, dim3 index, size_t shared_bytes) {
  Block& block = cluster.blocks[rank];
  block.index = index;
  block.live = cluster.block_size;
  block.barriers = {};
  block.warpgroups = {};
  block.votes = {};
  std::memset(block.shared, -1, shared_bytes + guard_bytes);
  for (int i = 0; i < cluster.block_slots; ++i) {
    const int slot = rank * cluster.block_slots + i;
    Thread& thread = cluster.threads[slot];
    thread.stack = fresh_stack(slot);
    thread.index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
    thread.returned = i >= cluster.block_size;
    thread.awaited = nullptr;
    if (i % 32 != 0) continue;
    Warp& warp = cluster.warps[slot / 32];
    warp.live = std::min(32, cluster.block_size - i);
    warp.returned = warp.live == 32 ? 0 : ~0U << warp.live;
    warp.barrier = {};
  }
}

void run_cluster(size_t first_block, size_t shared_bytes) {
  for (int rank = 0; rank < cluster.block_count; ++rank) {
    const size_t i = first_block + rank;
    start_block(rank, dim3(i % gridDim.x, i / gridDim.x % gridDim.y, i / gridDim.x / gridDim.y), shared_bytes);
  }
  cluster.live = cluster.block_count * cluster.block_size;
  cluster.barrier = {};
  resume(cluster.falling ? cluster.block_count * cluster.block_slots - 32 : 0, &cluster.host_stack);
  for (int rank = 0; rank < cluster.block_count; ++rank) {
    const char* guard = dynamic_shared(rank) + shared_bytes;
    if (std::count(guard, guard + guard_bytes, -1) != guard_bytes)
      fault("a block wrote past its dynamic shared memory");
  }
}

}  // namespace

void run_grid(dim3 grid, dim3 threads, int cluster_blocks, size_t shared_bytes, void (*body)(const void*),
              const void* closure) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  gridDim = grid;
  blockDim = threads;
  cluster.block_count = cluster_blocks;
  cluster.block_size = static_cast<int>(threads.x * threads.y * threads.z);
  cluster.block_slots = (cluster.block_size + 31) / 32 * 32;
  cluster.falling = !cluster.falling;
  cluster.body = body;
  cluster.closure = closure;
  const size_t count = size_t{grid.x} * grid.y * grid.z / cluster_blocks;
  for (size_t step = 0; step < count; ++step) {
    run_cluster((cluster.falling ? count - 1 - step : step) * cluster_blocks, shared_bytes);
  }
}

void fault(const char* what) {
  std::fprintf(stderr, "emulator: block (%u, %u, %u), thread %d: %s\n", blockIdx.x, blockIdx.y, blockIdx.z,
               thread_in_block(), what);
  std::abort();
}

int lane() { return cluster.current % 32; }

int thread_slot() { return cluster.current; }
int thread_in_block() { return cluster.current % cluster.block_slots; }
int cluster_rank() { return cluster.current / cluster.block_slots; }

char* dynamic_shared(int rank) {
  if (rank < 0 || rank >= cluster.block_count) fault("the cluster has no such block");
  return cluster.blocks[rank].shared;
}

void wait_while(const uint8_t& word, uint8_t value) {
  if (word != value) return;
  Thread& self = cluster.threads[cluster.current];
  self.awaited = &word;
  self.stale_value = value;
  resume(next_thread(), &self.stack);
  self.awaited = nullptr;
}

void yield_to_other_warps() {
  const int next = next_thread(true);
  if (next != cluster.current) resume(next, &cluster.threads[cluster.current].stack);
}

void block_barrier(int barrier, int threads, bool wait) {
  arrive(own_block().barriers.at(barrier), threads == 0 ? own_block().live : threads, wait);
}

void warpgroup_barrier() { arrive(own_block().warpgroups[thread_in_block() / 128], 128, true); }

void cluster_barrier() { arrive(cluster.barrier, cluster.live, true); }

int block_count(bool vote) {
  Block& block = own_block();
  int& votes = block.votes[block.barriers[0].phase % 2];
  if (block.barriers[0].arrived == 0) votes = 0;
  votes += vote ? 1 : 0;
  block_barrier(0, 0, true);
  return votes;
}

const Lanes& exchange_bytes(const void* bytes, size_t size) {
  Warp& warp = cluster.warps[cluster.current / 32];
  const uint8_t phase = warp.barrier.phase;
  Lanes& lanes = warp.exchanges[phase % 2];
  std::memcpy(lanes.bytes[lane()], bytes, size);
  ++warp.barrier.arrived;
  warp.barrier.open_at(warp.live);
  const uint32_t absent = warp.returned;
  for (int other = 0; absent != 0 && other < 32; ++other) {
    if ((absent >> other & 1) != 0) std::memset(lanes.bytes[other], 0, Lanes::most_bytes);
  }
  wait_while(warp.barrier.phase, phase);
  return lanes;
}

void start_copy(void* to, const void* from) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 16 != 0) fault("a misaligned copy");
  Thread& self = cluster.threads[cluster.current];
  self.copies.push_back({to, from, self.copy_groups});
  std::memset(to, -1, 16);
}

void commit_copies() { ++cluster.threads[cluster.current].copy_groups; }

void finish_copies(int pending_groups) {
  Thread& self = cluster.threads[cluster.current];
  std::erase_if(self.copies, [&](const Copy& copy) {
    if (copy.group >= self.copy_groups - pending_groups) return false;
    constexpr char zeros[16] = {};
    std::memcpy(copy.to, copy.from != nullptr ? copy.from : zeros, 16);
    return true;
  });
}

}  // namespace emulator

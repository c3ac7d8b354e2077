#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "cuda_runtime.h"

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

constexpr int most_threads = 1024;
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
  int size = 0;
  int live = 0;
  int current = 0;
  bool falling = false;
  void (*body)(const void*) = nullptr;
  const void* closure = nullptr;
  void* host_stack = nullptr;
  char* shared = nullptr;
  std::array<Thread, most_threads> threads;
  std::array<Warp, most_threads / 32> warps;
  std::array<Barrier, 16> barriers;
  std::array<int, 2> votes;
} block;

/// Stays in the current warp for as long as that can run.
int next_thread() {
  const int warps = (block.size + 31) / 32;
  for (int step = 0; step < warps; ++step) {
    const int warp = (block.current / 32 + (block.falling ? warps - step : step)) % warps;
    for (int offset = 1; offset <= 32; ++offset) {
      const int thread = warp * 32 + (block.current + offset) % 32;
      if (thread < block.size && block.threads[thread].can_run()) return thread;
    }
  }
  fault("deadlock: every thread of the block waits");
}

void resume(int thread, void** save) {
  block.current = thread;
  threadIdx = block.threads[thread].index;
  switch_stack(save, block.threads[thread].stack);
}

[[noreturn]] void thread_main() {
  block.body(block.closure);
  finish_copies(-1);
  Thread& self = block.threads[block.current];
  Warp& warp = block.warps[block.current / 32];
  self.returned = true;
  warp.returned |= 1U << lane();
  warp.barrier.open_at(--warp.live);
  block.barriers[0].open_at(--block.live);
  if (block.live == 0) switch_stack(&self.stack, block.host_stack);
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

void run_block() {
  block.live = block.size;
  block.barriers = {};
  block.votes = {};
  for (int i = 0; i < block.size; ++i) {
    Thread& thread = block.threads[i];
    thread.stack = fresh_stack(i);
    thread.index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
    thread.returned = false;
    thread.awaited = nullptr;
    if (i % 32 != 0) continue;
    Warp& warp = block.warps[i / 32];
    warp.live = std::min(32, block.size - i);
    warp.returned = warp.live == 32 ? 0 : ~0U << warp.live;
    warp.barrier = {};
  }
  resume(block.falling ? (block.size - 1) / 32 * 32 : 0, &block.host_stack);
}

}  // namespace

void run_grid(dim3 grid, dim3 threads, size_t shared_bytes, void (*body)(const void*), const void* closure) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  constexpr size_t guard_bytes = 1024;
  alignas(1024) static char shared[most_shared_bytes + guard_bytes];
  gridDim = grid;
  blockDim = threads;
  block.size = static_cast<int>(threads.x * threads.y * threads.z);
  block.falling = !block.falling;
  block.body = body;
  block.closure = closure;
  block.shared = shared;
  const size_t count = size_t{grid.x} * grid.y * grid.z;
  for (size_t step = 0; step < count; ++step) {
    const size_t i = block.falling ? count - 1 - step : step;
    blockIdx = dim3(i % grid.x, i / grid.x % grid.y, i / grid.x / grid.y);
    std::memset(shared, -1, shared_bytes + guard_bytes);
    run_block();
    if (std::count(shared + shared_bytes, shared + shared_bytes + guard_bytes, -1) != guard_bytes) {
      fault("the block wrote past its dynamic shared memory");
    }
  }
}

void fault(const char* what) {
  std::fprintf(stderr, "emulator: block (%u, %u, %u), thread %d: %s\n", blockIdx.x, blockIdx.y, blockIdx.z,
               block.current, what);
  std::abort();
}

int lane() { return block.current % 32; }

char* dynamic_shared() { return block.shared; }

void wait_while(const uint8_t& word, uint8_t value) {
  if (word != value) return;
  Thread& self = block.threads[block.current];
  self.awaited = &word;
  self.stale_value = value;
  resume(next_thread(), &self.stack);
  self.awaited = nullptr;
}

void block_barrier(int barrier, int threads, bool wait) {
  Barrier& state = block.barriers.at(barrier);
  const uint8_t phase = state.phase;
  ++state.arrived;
  state.open_at(threads == 0 ? block.live : threads);
  if (wait) wait_while(state.phase, phase);
}

int block_count(bool vote) {
  int& votes = block.votes[block.barriers[0].phase % 2];
  if (block.barriers[0].arrived == 0) votes = 0;
  votes += vote ? 1 : 0;
  block_barrier(0, 0, true);
  return votes;
}

const Lanes& exchange_bytes(const void* bytes, size_t size) {
  Warp& warp = block.warps[block.current / 32];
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
  Thread& self = block.threads[block.current];
  self.copies.push_back({to, from, self.copy_groups});
  std::memset(to, -1, 16);
}

void commit_copies() { ++block.threads[block.current].copy_groups; }

void finish_copies(int pending_groups) {
  Thread& self = block.threads[block.current];
  std::erase_if(self.copies, [&](const Copy& copy) {
    if (copy.group >= self.copy_groups - pending_groups) return false;
    constexpr char zeros[16] = {};
    std::memcpy(copy.to, copy.from != nullptr ? copy.from : zeros, 16);
    return true;
  });
}

}  // namespace emulator

// Measures the memory read bandwidth of an x86 machine with AVX2, sharing no code with Treadle's kernels.
// Decode cannot beat bandwidth / weight bytes.
//
//   read_bandwidth THREADS
#include <immintrin.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

namespace {

constexpr size_t bytes = size_t{1} << 31;
int thread_count = 1;

template <class Work>
double best_seconds(Work work) {
  double best = 1e9;
  for (int run = 0; run < 7; ++run) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> threads;
      for (int t = 0; t < thread_count; ++t) threads.emplace_back(work, t);
    }
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

template <class Vector>
void keep(Vector& value) {
  asm volatile("" : "+x"(value));
}

// Each thread reads its share as `Streams` interleaved sequential streams.
template <int Streams>
double read_gb_per_s(const void* memory) {
  const size_t length = (bytes / 32 / thread_count / Streams - 74) & ~size_t{1};  // off the cache sets' stride
  const double seconds = best_seconds([&](int t) {
    const auto* share = static_cast<const __m256i*>(memory) + t * length * Streams;
    __m256i sum{};
    for (size_t i = 0; i < length; i += 2) {
#pragma GCC unroll 8
      for (int s = 0; s < Streams; ++s) sum ^= share[s * length + i] ^ share[s * length + i + 1];
    }
    keep(sum);
  });
  return 32.0 * length * Streams * thread_count / seconds / 1e9;
}

}  // namespace

int main(int argc, char** argv) {
  thread_count = argc > 1 ? std::max(1, std::atoi(argv[1])) : int(std::thread::hardware_concurrency());
  for (const bool huge : {false, true}) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) std::abort();
    madvise(memory, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    std::memset(memory, 1, bytes);
    std::printf("read GB/s, %s pages: 1 stream %.1f, 4 streams %.1f, 8 streams %.1f\n", huge ? "huge" : "4 KiB",
                read_gb_per_s<1>(memory), read_gb_per_s<4>(memory), read_gb_per_s<8>(memory));
    munmap(memory, bytes);
  }
}

#include "treadle/backends/cpu/limits.h"

#include <algorithm>
#include <atomic>

#include "treadle/base/pages.h"
#include "treadle/base/system.h"
#include "treadle/base/trace.h"

namespace treadle::cpu {
namespace {

/// The highest rate of three runs, in each of which the workers share `pieces` calls that return their amount of work.
double best_rate(ThreadPool& pool, int64_t pieces, const std::function<double(int64_t)>& work) {
  double best = 0;
  for (int run = 0; run < 3; ++run) {
    std::atomic<double> amount = 0;
    const double start = now_ms();
    pool.for_each(pieces, [&](int64_t piece) { amount += work(piece); });
    best = std::max(best, amount / (now_ms() - start) * 1000);
  }
  return best;
}

double measure_bandwidth(const Routines& routines, ThreadPool& pool) {
  constexpr size_t piece_bytes = (size_t{4} << 20) - 4 * 512 * 17;  // so that streams fall in different cache sets
  // Far more than the last cache holds, which on a server grows with the cores.
  const uint64_t wanted = std::clamp<uint64_t>(pool.workers() / 4, 1, 4) << 30;
  const auto pieces =
      static_cast<int64_t>(std::max<uint64_t>(1, std::min(wanted, available_memory() / 2) / piece_bytes));
  Pages memory(pieces * piece_bytes);
  memory.prefer_huge(0);
  pool.for_each(pieces,
                [&](int64_t piece) { std::fill_n(memory.data() + piece * piece_bytes, piece_bytes, std::byte{1}); });
  double best = 0;
  for (const int streams : {1, 2, 4}) {
    best = std::max(best, best_rate(pool, pieces, [&](int64_t piece) {
                      routines.read_memory(memory.data() + piece * piece_bytes, piece_bytes, streams);
                      return static_cast<double>(piece_bytes);
                    }));
  }
  return best;
}

}  // namespace

DeviceLimits measure_limits(const Routines& routines, ThreadPool& pool) {
  DeviceLimits limits{.bytes_per_s = measure_bandwidth(routines, pool)};
  for (const Exercise& exercise : routines.exercises) {
    if (exercise.run == nullptr) continue;
    const double rate =
        best_rate(pool, int64_t{64} * pool.workers(), [&](int64_t /*piece*/) { return exercise.run(100'000); });
    limits.arithmetic.push_back({exercise.name, rate});
  }
  return limits;
}

}  // namespace treadle::cpu

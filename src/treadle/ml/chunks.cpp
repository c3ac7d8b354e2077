#include "treadle/ml/chunks.h"

#include <algorithm>
#include <bit>

#include "treadle/ml/routines.h"

namespace treadle::ml {

void for_chunks(ThreadPool& pool, int64_t rows, int64_t chunk, const std::function<void(int64_t, int64_t)>& work) {
  pool.for_each((rows + chunk - 1) / chunk,
                [&](int64_t index) { work(index * chunk, std::min(rows, (index + 1) * chunk)); });
}

std::vector<double> sum_chunks(ThreadPool& pool, int64_t rows, int64_t chunk, int64_t width,
                               const std::function<void(int64_t, int64_t, std::span<double>)>& add) {
  constexpr int64_t most_shares = 64;
  constexpr int64_t most_values = int64_t{1} << 22;  // in all shares together, unless eight need more
  const int64_t chunks = std::max<int64_t>((rows + chunk - 1) / chunk, 1);
  const auto room = static_cast<int64_t>(std::bit_floor<uint64_t>(most_values / (width + 1)));  // divides among threads
  const int64_t shares = std::min(chunks, std::clamp<int64_t>(room, 8, most_shares));
  std::vector<std::vector<double>> sums(shares);
  pool.for_each(shares, [&](int64_t share) {
    sums[share].resize(width);
    const int64_t end = std::min(rows, (share + 1) * chunks / shares * chunk);
    for (int64_t begin = share * chunks / shares * chunk; begin < end; begin += chunk) {
      add(begin, std::min(end, begin + chunk), sums[share]);
    }
  });
  for_chunks(pool, width, 1 << 14, [&](int64_t begin, int64_t end) {
    for (int64_t share = 1; share < shares; ++share) {
      for (int64_t i = begin; i < end; ++i) sums[0][i] += sums[share][i];
    }
  });
  return std::move(sums[0]);
}

void for_blocks(const Matrix& x, int64_t begin, int64_t end,
                const std::function<void(const double*, int64_t, int64_t)>& work) {
  const int64_t block = std::clamp<int64_t>(2400 / x.columns() / 48 * 48, 48, 240);  // 48 suits every tile's height
  std::vector<double> buffer;
  for (int64_t first = begin; first < end; first += block) {
    const int64_t rows = std::min(block, end - first);
    work(x.read_rows(first, first + rows, buffer), first, rows);
  }
}

bool all_finite(const Matrix& x, bool allow_nan, ThreadPool& pool) {
  std::atomic<bool> clean = true;
  for_chunks(pool, x.rows() * x.columns(), 1 << 17, [&](int64_t begin, int64_t end) {
    if (!clean) return;
    const bool allowed = x.dtype() == DType::f32
                             ? routines().allowed_floats(x.data<float>() + begin, end - begin, allow_nan)
                             : routines().allowed_doubles(x.data<double>() + begin, end - begin, allow_nan);
    if (!allowed) clean = false;
  });
  return clean;
}

}  // namespace treadle::ml

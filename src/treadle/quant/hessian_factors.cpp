// Row j of F, times D[j], is row j of the Hessian less D[m] * F[m][j] times each later row m. So the rows are found
// from the last, a band at a time.
#include "treadle/quant/hessian_factors.h"

#include <algorithm>

#include "treadle/base/format.h"

namespace treadle::quant {
namespace {

class Factoring {
 public:
  Factoring(const std::function<float(int64_t, int64_t)>& entry, int64_t size)
      : entry_(entry), size_(size), tiles_((size + tile_size - 1) / tile_size), diagonal_(tiles_ * tile_size) {
    for (int64_t tile = 0; tile < tiles_; ++tile) strips_.emplace_back((tiles_ - tile) * tile_size);
  }

  HessianFactors run(ThreadPool& threads) {
    for (int64_t band = tiles_ - 1; band >= 0; --band) {
      weigh_later_rows(band);
      solve(band, band);
      threads.for_each(band, [&](int64_t tile) { solve(band, tile); });
    }
    HessianFactors factors = {.diagonal = {diagonal_.begin(), diagonal_.begin() + size_}};
    factors.bands.resize(tiles_);
    threads.for_each(tiles_, [&](int64_t band) {
      std::vector<Strip>& columns = factors.bands[band];
      columns.resize((band + 1) * tile_size);
      for (int64_t i = 0; i < std::ssize(columns); ++i) {
        const Strip* rows = rows_at(band, i / tile_size);
        for (int j = 0; j < tile_size; ++j) columns[i][j] = rows[j][i % tile_size];
      }
    });
    return factors;
  }

 private:
  /// One tile of F, and those below it.
  Strip* rows_at(int64_t band, int64_t tile) { return strips_[tile].data() + (band - tile) * tile_size; }

  void weigh_later_rows(int64_t band) {
    weighted_.assign(rows_at(band + 1, band), rows_at(tiles_, band));
    for (int64_t m = 0; m < std::ssize(weighted_); ++m) {
      for (float& value : weighted_[m]) value *= -diagonal_[(band + 1) * tile_size + m];
    }
  }

  /// Past the size, the matrix is the identity.
  Tile hessian_at(int64_t band, int64_t tile) const {
    Tile values = {};
    for (int j = 0; j < tile_size; ++j) {
      const int64_t row = band * tile_size + j;
      for (int i = 0; i < (band == tile ? j + 1 : tile_size); ++i) {
        const int64_t column = tile * tile_size + i;
        values[j][i] = row < size_ ? entry_(row, column) : static_cast<float>(row == column);
      }
    }
    return values;
  }

  /// The tile on the diagonal comes first.
  void solve(int64_t band, int64_t tile) {
    Tile rest = hessian_at(band, tile);
    add_products(rest, weighted_.data(), rows_at(band + 1, tile), std::ssize(weighted_));
    Strip* rows = rows_at(band, tile);
    const Strip* corner = rows_at(band, band);
    float* pivots = &diagonal_[band * tile_size];
    for (int j = tile_size - 1; j >= 0; --j) {
      Strip row = rest[j];
      for (int m = tile_size - 1; m > j; --m) {
        const float factor = pivots[m] * corner[m][j];
        for (int i = 0; i < tile_size; ++i) row[i] -= factor * rows[m][i];
      }
      if (band == tile) {
        if (!(row[j] > 0))
          fail(ErrorKind::numeric, "The Hessian is not positive definite. Sum it from x xᵀ, or damp it more.");
        pivots[j] = row[j];
        std::fill(row.begin() + j, row.end(), 0.0F);
      }
      for (float& value : row) value /= pivots[j];
      rows[j] = row;
    }
  }

  const std::function<float(int64_t, int64_t)>& entry_;
  int64_t size_;
  int64_t tiles_;  // along a side
  std::vector<float> diagonal_;
  std::vector<std::vector<Strip>> strips_;  // for each strip of F's columns, its rows from the diagonal down
  std::vector<Strip> weighted_;             // -D[m] * F[m][j], for the band's j and each later m
};

}  // namespace

HessianFactors factor_hessian(const std::function<float(int64_t, int64_t)>& entry, int64_t size, ThreadPool& threads) {
  return Factoring(entry, size).run(threads);
}

}  // namespace treadle::quant

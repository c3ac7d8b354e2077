#include "treadle/quant/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "treadle/base/format.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/pack.h"
#include "treadle/quant/scale_search.h"

namespace treadle::quant {
namespace {

/// The columns whose grids are chosen together. A row's last run may be shorter.
constexpr int64_t run_values = search_values;

/// Runs in order of their largest input, and within each the columns likewise.
std::vector<int64_t> order_columns(const std::vector<float>& diagonal) {
  std::vector<float> largest((diagonal.size() + run_values - 1) / run_values);
  for (size_t i = 0; i < diagonal.size(); ++i) largest[i / run_values] = std::max(largest[i / run_values], diagonal[i]);
  std::vector<int64_t> order(diagonal.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t i) { return std::tuple(-largest[i / run_values], i / run_values, -diagonal[i], i); });
  return order;
}

/// One row's blocks in one run.
class Grids {
 public:
  void choose(const BlockFormat& format, std::span<const float> values, const float* importance) {
    format_ = &format;
    count_ = std::ssize(values) / format.values;
    if (can_search(format.dtype)) {
      search_blocks(format, values, importance, blocks_);
    } else {
      std::byte bytes[2 * run_values];
      quant::encode(format.dtype, values, bytes);
      for (int64_t i = 0; i < count_; ++i) format.unpack(bytes + i * format.bytes, blocks_[i]);
    }
    const int64_t groups = format.values / format.group_values;
    for (int64_t i = 0; i < count_ * groups; ++i) {
      const UnpackedBlock& block = blocks_[i / groups];
      const float scale = from_f16(block.scale_factor) * static_cast<float>(block.scales[i % groups]);
      const float minimum =
          format.affine ? from_f16(block.minimum_factor) * static_cast<float>(block.minimums[i % groups]) : 0;
      groups_[i] = {.scale = scale, .per_code = std::abs(scale) > 1e-20F ? 1 / scale : 0, .minimum = minimum};
    }
  }

  /// Sets the code of value `i` to the nearest on its grid, and returns the value of that code.
  float round(int i, float target) {
    const BlockFormat& format = *format_;
    const Group& group = groups_[i / format.group_values];
    const float exact = (target + group.minimum) * group.per_code + static_cast<float>(format.zero);
    int code = 0;
    if (const uint8_t* levels = format.levels) {  // which ascend
      for (int step = 8; step > 0; step /= 2) {
        code += 2 * exact > static_cast<float>(levels[code + step - 1] + levels[code + step]) ? step : 0;
      }
    } else {
      // Kernels may negate a code of q8_0, so -128 stays unused.
      const float least = format.bits == 8 ? 1 : 0;
      code = static_cast<int>(std::rint(std::clamp(exact, least, static_cast<float>((1 << format.bits) - 1))));
    }
    blocks_[i / format.values].codes[i % format.values] = static_cast<uint8_t>(code);
    return group.scale * static_cast<float>((format.levels ? format.levels[code] : code) - format.zero) - group.minimum;
  }

  void write(std::byte* bytes) const {
    for (int64_t i = 0; i < count_; ++i) pack(*format_, blocks_[i], bytes + i * format_->bytes);
  }

 private:
  struct Group {
    float scale;
    float per_code;
    float minimum;
  };

  const BlockFormat* format_ = nullptr;
  int64_t count_ = 0;
  UnpackedBlock blocks_[run_values / 32] = {};
  Group groups_[run_values / 16] = {};
};

}  // namespace

/// Up to `tile_size` rows, which are rounded together so that the feedback is read once for all of them.
class ErrorFeedback::Rows {
 public:
  Rows(const ErrorFeedback& feedback, const BlockFormat& format, std::span<const float> values)
      : feedback_(feedback),
        format_(format),
        values_(values),
        width_(feedback.width_),
        rows_(std::ssize(values) / width_),
        errors_(width_) {}

  void encode(std::byte* bytes) {
    for (int64_t turn = 0; turn < width_; turn += count_) {
      first_turn_ = turn;
      first_column_ = feedback_.order_[turn] / run_values * run_values;
      count_ = std::min(run_values, width_ - first_column_);
      carry();
      choose_grids();
      sweep([&](int64_t row, int place, float wanted) {
        const float value = values_[row * width_ + first_column_ + place];
        return value - grids_[row].round(place, value + wanted);
      });
      for (int64_t row = 0; row < rows_; ++row) {
        grids_[row].write(bytes + byte_size(format_.dtype, row * width_ + first_column_));
      }
    }
  }

 private:
  /// What the earlier runs ask of this one's columns.
  void carry() {
    for (int64_t tile = 0; tile < count_ / tile_size; ++tile) {
      carried_[tile] = {};
      add_products(carried_[tile], feedback_.bands_[first_turn_ / tile_size + tile].data(), errors_.data(),
                   first_turn_);
    }
  }

  /// Passes the run's columns in turn. `settle` is given a row, a place in the run and the change that the errors so
  /// far ask of that value, and returns the value less what it becomes.
  template <class Settle>
  void sweep(const Settle& settle) {
    for (int64_t done = 0; done < count_; done += tile_size) {
      const int64_t turn = first_turn_ + done;
      const std::vector<Strip>& band = feedback_.bands_[turn / tile_size];
      Tile wanted = carried_[done / tile_size];
      add_products(wanted, &band[first_turn_], &errors_[first_turn_], done);
      for (int j = 0; j < tile_size; ++j) {
        const auto place = static_cast<int>(feedback_.order_[turn + j] - first_column_);
        Strip errors = {};
        for (int64_t row = 0; row < rows_; ++row) errors[row] = settle(row, place, wanted[j][row]);
        errors_[turn + j] = errors;
        for (int later = j + 1; later < tile_size; ++later) {
          const float factor = band[turn + j][later];
          for (int row = 0; row < tile_size; ++row) wanted[later][row] += factor * errors[row];
        }
      }
    }
  }

  /// The grids suit the values that would be best if this run had no rounding.
  void choose_grids() {
    float targets[tile_size][run_values];
    sweep([&](int64_t row, int place, float wanted) {
      targets[row][place] = values_[row * width_ + first_column_ + place] + wanted;
      return -wanted;
    });
    for (int64_t row = 0; row < rows_; ++row) {
      grids_[row].choose(format_, std::span(targets[row]).first(count_), &feedback_.importance_[first_column_]);
    }
  }

  const ErrorFeedback& feedback_;
  const BlockFormat& format_;
  std::span<const float> values_;
  int64_t width_;
  int64_t rows_;
  std::vector<Strip> errors_;  // by turn
  int64_t first_turn_ = 0;     // this and the rest are of the present run
  int64_t first_column_ = 0;
  int64_t count_ = 0;
  Tile carried_[run_values / tile_size] = {};
  Grids grids_[tile_size];
};

ErrorFeedback::ErrorFeedback(std::span<const float> hessian, int64_t width, ThreadPool& threads, double damping)
    : width_(width) {
  if (width <= 0 || std::ssize(hessian) / width != width || std::ssize(hessian) % width != 0 || !(damping >= 0)) {
    fail(ErrorKind::invalid_argument,
         "Error feedback needs a Hessian of {0} by {0} and a damping from 0 up, not {1} values and {2}.", width,
         hessian.size(), damping);
  }
  std::vector<float> diagonal(width);
  for (int64_t i = 0; i < width; ++i) {
    if (!std::ranges::all_of(hessian.subspan(i * width, i + 1), [](float value) { return std::isfinite(value); })) {
      fail(ErrorKind::numeric, "The Hessian has a value that is not finite. Check the inputs that it was summed from.");
    }
    diagonal[i] = hessian[i * width + i];
  }
  const double mean = std::accumulate(diagonal.begin(), diagonal.end(), 0.0) / static_cast<double>(width);
  const auto added = static_cast<float>(mean > 0 ? damping * mean : 1);
  order_ = order_columns(diagonal);
  const auto entry = [&](int64_t j, int64_t i) {
    const auto [column, row] = std::minmax(order_[j], order_[i]);
    return hessian[row * width + column] + (i == j ? added : 0);
  };
  HessianFactors factors = factor_hessian(entry, width, threads);
  bands_ = std::move(factors.bands);
  importance_.resize(width);
  for (int64_t turn = 0; turn < width; ++turn) importance_[order_[turn]] = factors.diagonal[turn];
}

void ErrorFeedback::scale_columns(std::span<const float> scales) {
  if (std::ssize(scales) != width_ || !std::ranges::all_of(scales, [](float s) { return s > 0 && std::isfinite(s); })) {
    fail(ErrorKind::invalid_argument, "Error feedback needs a positive, finite scale for each of {} columns.", width_);
  }
  for (int64_t i = 0; i < width_; ++i) importance_[i] /= scales[i] * scales[i];
  for (int64_t band = 0; band < std::ssize(bands_); ++band) {
    const int64_t end = std::min(width_, (band + 1) * tile_size);
    Strip of_rows = {};
    for (int64_t j = band * tile_size; j < end; ++j) of_rows[j % tile_size] = scales[order_[j]];
    for (int64_t i = 0; i < end; ++i) {
      const float of_column = 1 / scales[order_[i]];
      for (int j = 0; j < tile_size; ++j) bands_[band][i][j] *= of_rows[j] * of_column;
    }
  }
}

void ErrorFeedback::encode(DType dtype, std::span<const float> values, std::byte* bytes, ThreadPool& threads) const {
  if (width_ % block_values(dtype) != 0 || values.size() % width_ != 0) {
    fail(ErrorKind::invalid_argument, "The Hessian has {} columns, but {} values are not such rows of whole {} blocks.",
         width_, values.size(), name(dtype));
  }
  if (!can_search(dtype) && dtype != DType::q8_0) return quant::encode(dtype, values, bytes);
  const int64_t step = tile_size * width_;
  threads.for_each((std::ssize(values) + step - 1) / step, [&](int64_t index) {
    const std::span<const float> rows = values.subspan(index * step, std::min(step, std::ssize(values) - index * step));
    Rows(*this, block_format(dtype), rows).encode(bytes + byte_size(dtype, index * step));
  });
}

}  // namespace treadle::quant

#include "treadle/engine/execution/row_reader.h"

#include <algorithm>

namespace treadle {
namespace {

constexpr int64_t values_at_once = 1 << 20;

}  // namespace

std::span<const float> RowReader::read(int64_t first, int64_t count) {
  if (first < begin_ || first + count > end_) {
    begin_ = first;
    end_ = std::min(first + std::max(count, values_at_once / width()), rows_.size(0));
    block_.resize((end_ - begin_) * width());
    rows_.slice(0, begin_, end_).read_bytes(std::as_writable_bytes(std::span(block_)));
  }
  return std::span(block_).subspan((first - begin_) * width(), count * width());
}

}  // namespace treadle

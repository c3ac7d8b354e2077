#include "treadle/backends/cpu/read_ahead.h"

#include <algorithm>

namespace treadle::cpu {

ReadAhead::ReadAhead(std::span<const Stage> stages, int worker, int workers, size_t window) : window_(window) {
  Place end;
  for (const Stage& stage : stages) {
    for (auto [index, last] = stage.share(worker, workers); index < last; ++index) {
      const auto [phase, task] = stage.find(static_cast<int>(index));
      if (phase->reads) phase->reads(task, runs_);
    }
    for (; end.run < runs_.size(); ++end.run) end.total += runs_[end.run].size();
    ends_.push_back(end);
  }
}

std::span<const std::byte> ReadAhead::next(size_t stage) {
  const Place& work = ends_[stage];
  if (place_.total < work.total) place_ = work;
  while (place_.run < runs_.size() && place_.offset == runs_[place_.run].size())
    place_ = {place_.run + 1, 0, place_.total};
  if (place_.run == runs_.size() || place_.total - work.total >= window_) return {};
  const std::span<const std::byte> rest = runs_[place_.run].subspan(place_.offset);
  const std::span<const std::byte> piece = rest.first(std::min(piece_bytes, rest.size()));
  place_.offset += piece.size();
  place_.total += piece.size();
  return piece;
}

}  // namespace treadle::cpu

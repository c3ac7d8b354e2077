#include "progress_display.h"

#include <algorithm>

#include "console.h"
#include "treadle/base/format.h"
#include "treadle/base/trace.h"

namespace treadle::cli {

void ProgressDisplay::operator()(const Progress& progress) {
  constexpr int bar_width = 20;
  constexpr double redraw_ms = 100;
  constexpr uint64_t large_bytes = uint64_t{32} << 20;  // a smaller file gets only its last line

  const double now = now_ms();
  if (progress.label != label_) {
    label_ = progress.label;
    first_done_ = progress.done;
    first_ms_ = now;
    noted_quarter_ = 0;
  }
  const double fraction = progress.total == 0 ? 0 : std::min(1.0, static_cast<double>(progress.done) / progress.total);
  const int percent = static_cast<int>(100 * fraction);
  const int quarter = percent / 25;
  if (quarter > noted_quarter_ && (quarter == 4 || (!can_redraw_ && progress.total >= large_bytes))) {
    noted_quarter_ = quarter;
    note(formatted("{}: {}% of {}", label_, percent, readable_bytes(progress.total)));
  } else if (can_redraw_ && quarter < 4 && now - drawn_ms_ >= redraw_ms) {
    drawn_ms_ = now;
    const uint64_t received = progress.done - std::min(first_done_, progress.done);
    const auto bytes_per_s = static_cast<uint64_t>(1000.0 * received / std::max(now - first_ms_, redraw_ms));
    show_status(formatted("[{:{}}] {:3}% of {}, {}/s  {}", std::string(percent * bar_width / 100, '#'), bar_width,
                          percent, readable_bytes(progress.total), readable_bytes(bytes_per_s), label_));
  }
}

}  // namespace treadle::cli

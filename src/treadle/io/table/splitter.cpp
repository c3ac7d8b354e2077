#include "treadle/io/table/splitter.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/huge_pages.h"
#include "treadle/base/system.h"
#include "treadle/base/thread_pool.h"

namespace treadle::io {
namespace {

constexpr size_t least_part_bytes = 1 << 20;

/// Finds the cells of whole rows, without changing the text. It relies on the zero that ends a string.
class Splitter {
 public:
  /// Its lines count from 1 at `start`. It reserves room for the text up to `planned_end`.
  Splitter(const Grid& whole, size_t start, size_t planned_end)
      : text_(whole.text), delimiter_(whole.delimiter), start_(start), planned_end_(planned_end), at_(start) {
    found.source = whole.source;
    found.max_cells = whole.max_cells;
  }

  /// Takes the rows that begin before `end`.
  void split(size_t end, size_t most_rows = SIZE_MAX) {
    while (at_ < end && found.rows.size() < most_rows) {
      first_ = found.cells.size();
      const int64_t first_line = line;
      if (text_[at_] == '#' && is_comment()) {
        add(at_, line_end());
        at_ = line_end();
      } else {
        split_row();
      }
      at_ += text_[at_] == '\r' && text_[at_ + 1] == '\n' ? 2 : 1;
      ++line;
      found.end_row(first_, first_line);
      if (found.rows.size() == 1000) reserve();
    }
  }

  /// Goes on with what `next` found, if that began where this one ended.
  void append(Splitter& next, std::string& text) {
    if (next.start_ != at_) return;
    next.unescape(text);
    found.parts.push_back(std::move(next.found.cells));
    for (Grid::Row row : next.found.rows) {
      row.part = found.parts.size();
      row.line += line - 1;
      row.follows_gap |= std::exchange(found.after_gap, false);
      found.rows.push_back(row);
    }
    found.after_gap |= next.found.after_gap;
    line += next.line - 1;
    at_ = next.at_;
  }

  /// Each cell where it lies, since that only shortens it.
  void unescape(std::string& text) {
    for (const size_t index : escaped_) {
      Grid::Cell& cell = found.cells[index];
      size_t end = cell.offset;
      for (size_t at = cell.offset; at < size_t{cell.offset} + cell.size; ++at) {
        if (text[at] == '"' || (text[at] == '\r' && text[at + 1] == '\n')) ++at;
        text[end++] = text[at] == '\r' ? '\n' : text[at];
      }
      cell.size = end - cell.offset;
    }
  }

  Grid found;  // without text
  int64_t line = 1;

 private:
  size_t line_end() const { return std::min(text_.find_first_of("\r\n", at_), text_.size()); }

  /// Above the table, "# made on Monday, by hand" is one cell. "# of rooms,price" is a header.
  bool is_comment() const {
    const std::string_view rest = std::string_view(text_).substr(at_, line_end() - at_);
    const size_t cut = rest.find(delimiter_);
    const bool is_above = start_ < least_part_bytes && found.cells.size() == found.rows.size();
    return is_above && rest.starts_with("# ") &&
           (cut == std::string_view::npos || rest.substr(cut + 1).starts_with(' '));
  }

  void reserve() {
    const double scale = 1.05 * static_cast<double>(planned_end_ - start_) / static_cast<double>(at_ - start_);
    reserve_on_huge_pages(found.cells, static_cast<size_t>(scale * static_cast<double>(found.cells.size())));
    reserve_on_huge_pages(found.rows, static_cast<size_t>(scale * static_cast<double>(found.rows.size())));
  }

  bool ends_cell(char letter) const {
    return letter == delimiter_ || letter == '\n' || letter == '\r' || letter == '\0';
  }

  void skip_spaces() {
    while ((text_[at_] == ' ' || text_[at_] == '\t') && text_[at_] != delimiter_) ++at_;
  }

  void add(size_t begin, size_t end) { found.cells.push_back(Grid::trimmed(text_.data(), begin, end)); }

  /// Takes cells for as long as the row has no quote, sixteen bytes at a time. Returns whether the row has ended.
  bool take_plain_cells() {
#ifdef __SSE2__
    size_t begin = at_;
    for (size_t block = at_; block + 16 <= text_.size(); block += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&text_[block]));
      const auto equal = [bytes](char letter) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(letter)); };
      const unsigned stops = _mm_movemask_epi8(equal('"') | equal('\n') | equal('\r'));
      const unsigned before_stop = (stops & -stops) - 1;
      for (unsigned ends = _mm_movemask_epi8(equal(delimiter_)) & before_stop; ends != 0; ends &= ends - 1) {
        const size_t end = block + std::countr_zero(ends);
        add(std::exchange(begin, end + 1), end);
      }
      if (stops == 0) continue;
      const size_t stop = block + std::countr_zero(stops);
      if (text_[stop] == '"') break;
      add(begin, at_ = stop);
      return true;
    }
    at_ = begin;
#endif
    return false;
  }

  void split_row() {
    for (; !take_plain_cells(); ++at_) {
      skip_spaces();
      if (text_[at_] == '"') {
        add_quoted();
      } else {
        const size_t begin = at_;
        while (!ends_cell(text_[at_])) ++at_;
        add(begin, at_);
      }
      if (text_[at_] != delimiter_) return;
    }
  }

  void add_quoted() {
    const int64_t first_line = line;
    const size_t begin = ++at_;
    bool has_escapes = false;
    for (; text_[at_] != '"' || text_[at_ + 1] == '"'; ++at_) {
      if (at_ >= text_.size()) reject(first_line, "a quote opens here and never closes");
      has_escapes |= text_[at_] == '"' || text_[at_] == '\r';
      if (text_[at_] == '"' || (text_[at_] == '\r' && text_[at_ + 1] == '\n')) ++at_;
      line += text_[at_] == '\n' || text_[at_] == '\r' ? 1 : 0;
    }
    const size_t end = at_++;
    skip_spaces();
    if (!ends_cell(text_[at_])) {
      reject(first_line, "text follows the closing quote. A quote inside a quoted cell must be doubled");
    }
    add(begin, end);
    if (has_escapes && found.cells.back().size > 0) escaped_.push_back(found.cells.size() - 1);
  }

  [[noreturn]] void reject(int64_t at_line, std::string_view problem) const {
    fail(ErrorKind::invalid_data, "{}, line {}, column {}: {}.", found.source, at_line, found.cells.size() - first_ + 1,
         problem);
  }

  const std::string& text_;
  char delimiter_;
  size_t start_;
  size_t planned_end_;
  size_t at_;
  size_t first_ = 0;             // the present row's first cell
  std::vector<size_t> escaped_;  // the cells that hold a doubled quote or a carriage return
};

}  // namespace

// Each later part begins after a newline, on the guess that it is in no quoted cell. The first part reads on through
// any part whose guess was wrong or that met an error, so the result and the messages are those of one pass.
void split_text(Grid& grid, size_t start, int threads) {
  const size_t size = grid.text.size();
  const size_t count = std::clamp<size_t>(size / least_part_bytes, 1, threads > 0 ? threads : available_cores());
  std::vector<size_t> bounds = {start};
  for (size_t part = 1; part < count; ++part)
    bounds.push_back(std::min(grid.text.find('\n', size / count * part), size - 1) + 1);
  bounds.push_back(size);

  Splitter whole(grid, start, bounds[1]);
  whole.line += start > 0 ? 1 : 0;
  std::vector<std::optional<Splitter>> parts(count);
  ThreadPool(static_cast<int>(count)).for_each(std::ssize(parts), [&](int64_t part) {
    if (part == 0) return whole.split(bounds[1]);
    try {
      parts[part].emplace(grid, bounds[part], bounds[part + 1]).split(bounds[part + 1]);
    } catch (const Error&) {
      parts[part].reset();
    }
  });
  for (size_t part = 1; part < count; ++part) {
    if (parts[part]) whole.append(*parts[part], grid.text);
    parts[part].reset();
    whole.split(bounds[part + 1]);
  }
  whole.unescape(grid.text);
  grid.cells = std::move(whole.found.cells);
  grid.parts = std::move(whole.found.parts);
  grid.rows = std::move(whole.found.rows);
  size_t cells = grid.cells.size();
  for (const std::vector<Grid::Cell>& part : grid.parts) cells += part.size();
  grid.allow_cells(cells);
}

Grid split_sample(std::string_view text, char delimiter) {
  Grid grid = {.delimiter = delimiter, .text = std::string(text.substr(0, least_part_bytes / 4))};
  Splitter splitter(grid, 0, 0);
  try {
    splitter.split(grid.text.size(), 200);
  } catch (const Error&) {  // the real reading reports it
  }
  grid.cells = std::move(splitter.found.cells);
  grid.rows = std::move(splitter.found.rows);
  return grid;
}

}  // namespace treadle::io

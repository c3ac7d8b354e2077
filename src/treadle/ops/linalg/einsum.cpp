#include "treadle/ops/linalg/einsum.h"

#include <algorithm>
#include <array>
#include <limits>
#include <string>

#include "treadle/base/format.h"
#include "treadle/ops/elementwise/promotion.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/reduce/aggregate.h"
#include "treadle/ops/shape/arrange.h"
#include "treadle/ops/shape/copy.h"
#include "treadle/ops/shape/diagonal.h"

namespace treadle {
namespace {

/// A letter for each dimension. Those that an ellipsis stands for are the characters below '@', counted back from the
/// last, so that they sort first and align as in broadcasting.
using Labels = std::string;
constexpr char first_letter = 'A';
constexpr int most_elided = 32;

struct Term {
  Tensor tensor;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

/// The labels that are in `others`, or that are not.
Labels filtered(Labels labels, const Labels& others, bool in) {
  std::erase_if(labels, [&](char label) { return has(others, label) != in; });
  return labels;
}

class Contraction {
 public:
  Contraction(std::string_view equation, const std::vector<Tensor>& operands) : equation_(equation) {
    sizes_.fill(1);
    std::string text(equation);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    const std::string inputs = text.substr(0, arrow) + ",";
    if (std::ranges::count(inputs, ',') != std::ssize(operands)) {
      refuse(formatted("has {} terms, but there are {} operands", std::ranges::count(inputs, ','), operands.size()));
    }
    Labels all;
    size_t begin = 0;
    for (const Tensor& operand : operands) {
      const size_t end = inputs.find(',', begin);
      add_term(inputs.substr(begin, end - begin), operand);
      all += terms_.back().labels;
      begin = end + 1;
    }
    std::ranges::sort(all);
    if (arrow == std::string::npos) {
      output_ = labels_of("...", elided_);
      for (const char label : all) output_.append(label >= first_letter && std::ranges::count(all, label) == 1, label);
    } else {
      set_output(text.substr(arrow + 2), all);
    }
    for (Term& term : terms_) simplify(term);
  }

  Tensor result() {
    while (terms_.size() > 1) {
      const auto [first, second] = smallest_pair();
      terms_[first] = multiply(terms_[first], terms_[second], needed_beyond(first, second));
      terms_.erase(terms_.begin() + static_cast<int64_t>(second));
    }
    return arranged(summed(terms_[0], output_), output_);
  }

 private:
  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorKind::invalid_argument, "einsum: \"{}\" {}.", equation_, fault);
  }

  Labels labels_of(std::string text, int elided) const {
    const size_t dots = text.find("...");
    if (dots != std::string::npos) text.erase(dots, 3);
    for (const char letter : text) {
      if ((letter | 0x20) < 'a' || (letter | 0x20) > 'z') refuse("may have only letters and one \"...\" in a term");
    }
    for (int i = 1; dots != std::string::npos && i <= elided; ++i) text.insert(dots, 1, static_cast<char>('@' - i));
    return text;
  }

  void add_term(const std::string& text, const Tensor& operand) {
    const int elided = std::min(operand.rank() - static_cast<int>(labels_of(text, 0).size()), most_elided);
    const Labels labels = labels_of(text, elided);
    if (!operand.defined() || std::ssize(labels) != operand.rank()) {
      refuse(formatted("has \"{}\" for operand {}, which is {}", text, terms_.size(), to_string(operand)));
    }
    elided_ = std::max(elided_, elided);
    for (int i = 0; i < operand.rank(); ++i) {
      int64_t& size = sizes_[labels[i]];
      if (size == 1) size = operand.size(i);
      const int64_t own = operand.size(static_cast<int>(labels.find(labels[i])));
      if (operand.size(i) == own && (own == size || own == 1)) continue;
      refuse(formatted("needs size {} for dimension {} of operand {}, which is {}", own == 1 ? own : size, i,
                       terms_.size(), to_string(operand)));
    }
    terms_.push_back({operand, labels});
  }

  void set_output(const std::string& text, const Labels& all) {
    output_ = labels_of(text, elided_);
    if (elided_ > 0 && !has(text, '.')) refuse("needs \"...\" in its output too");
    for (const char label : output_) {
      if (!has(all, label)) refuse(formatted("has {} in its output, but in no operand", label));
      if (std::ranges::count(output_, label) > 1) refuse(formatted("has {} twice in its output", label));
    }
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  /// Broadcasts it, and takes the diagonal for a label that repeats.
  void simplify(Term& term) const {
    term.tensor = term.tensor.broadcast_to(shape_of(term.labels));
    for (size_t i = 0; i < term.labels.size();) {
      const char label = term.labels[i];
      const size_t twin = term.labels.find(label, i + 1);
      if (twin == Labels::npos) {
        ++i;
        continue;
      }
      const Tensor moved = move_dimension(term.tensor, static_cast<int>(twin), -1);
      term.tensor = diagonal(move_dimension(moved, static_cast<int>(i), -1));
      term.labels.erase(twin, 1).erase(i, 1).push_back(label);
    }
  }

  Labels needed_beyond(size_t first, size_t second) const {
    Labels needed = output_;
    for (size_t i = 0; i < terms_.size(); ++i) needed += i == first || i == second ? "" : terms_[i].labels;
    return needed;
  }

  std::pair<size_t, size_t> smallest_pair() const {
    std::pair<size_t, size_t> best{0, 1};
    double least = std::numeric_limits<double>::infinity();
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Labels both = terms_[i].labels + filtered(terms_[j].labels, terms_[i].labels, false);
        double size = 1;
        for (const char label : filtered(both, needed_beyond(i, j), true)) size *= static_cast<double>(sizes_[label]);
        if (size < least) best = {i, j};
        least = std::min(least, size);
      }
    }
    return best;
  }

  static std::vector<int> places(const Term& term, const Labels& labels) {
    std::vector<int> found;
    for (const char label : labels) found.push_back(static_cast<int>(term.labels.find(label)));
    return found;
  }

  static Tensor arranged(const Term& term, const Labels& labels) { return permute(term.tensor, places(term, labels)); }

  static Term summed(const Term& term, const Labels& needed) {
    const Labels spent = filtered(term.labels, needed, false);
    if (spent.empty()) return term;
    return {sum(term.tensor, over(places(term, spent))), filtered(term.labels, needed, true)};
  }

  /// [batch, rows, columns], which is a view where the term lies in that order or with the last two swapped.
  Tensor as_matrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) const {
    const auto merged = [&](const Labels& outer, const Labels& inner) {
      return reshape(arranged(term, batch + outer + inner),
                     {element_count(shape_of(batch)), element_count(shape_of(outer)), element_count(shape_of(inner))});
    };
    return term.labels == batch + columns + rows ? transposed(merged(columns, rows)) : merged(rows, columns);
  }

  Term multiply(const Term& first, const Term& second, const Labels& needed) const {
    const Term a = summed(first, needed + second.labels);
    const Term b = summed(second, needed + first.labels);
    const Labels shared = filtered(a.labels, b.labels, true);
    const Labels batch = filtered(shared, needed, true);
    const Labels inner = filtered(shared, needed, false);
    const Labels rows = filtered(a.labels, shared, false);
    const Labels columns = filtered(b.labels, shared, false);
    const Labels labels = batch + rows + columns;
    const Tensor product = matmul(as_matrices(a, batch, rows, inner), as_matrices(b, batch, inner, columns));
    return {product.reshape(shape_of(labels)), labels};
  }

  std::string_view equation_;
  std::vector<Term> terms_;
  Labels output_;
  std::array<int64_t, 128> sizes_{};  // by label
  int elided_ = 0;                    // the most dimensions that an ellipsis stands for
};

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  DType dtype = DType::boolean;
  for (const Tensor& operand : operands) dtype = promote(dtype, operand.dtype());
  std::vector<Tensor> wide = operands;
  for (Tensor& operand : wide) operand = converted(operand, computed_in(summed_as(dtype)));
  return contiguous(narrowed(Contraction(equation, wide).result(), dtype));
}

}  // namespace treadle

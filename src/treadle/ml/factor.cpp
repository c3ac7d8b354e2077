#include "treadle/ml/factor.h"

#include <algorithm>
#include <numeric>

#include "treadle/ml/chunks.h"
#include "treadle/ml/routines.h"

namespace treadle::ml {
namespace {

void subtract_center(const Matrix& x, int64_t first, int64_t rows, std::span<const double> center, double* to) {
  std::vector<int64_t> chosen(rows);
  std::iota(chosen.begin(), chosen.end(), first);
  std::vector<double> squares(rows);
  routines().gather({.x = x.tensor().host_data(),
                     .single = x.dtype() == DType::f32,
                     .columns = x.columns(),
                     .chosen = chosen.data(),
                     .rows = rows,
                     .known = rows,
                     .shift = center.data(),
                     .to = to,
                     .squares = squares.data()});
}

}  // namespace

Factor::Factor(std::span<const double> weights, std::span<const double> offsets, double padding, bool whole_vectors)
    : outputs_(std::ssize(offsets)), inputs_(std::ssize(weights) / outputs_), offsets_(offsets.begin(), offsets.end()) {
  const int64_t lanes = outputs_ == 1 && !whole_vectors ? 1 : routines().lanes;
  step_ = (outputs_ + lanes - 1) / lanes * lanes;
  offsets_.resize(step_, padding);
  weights_ = Tensor::on_host({{inputs_, step_}, DType::f64});
  double* packed = elements<double>(weights_);
  for (int64_t output = 0; output < outputs_; ++output) {
    for (int64_t input = 0; input < inputs_; ++input)
      packed[input * step_ + output] = weights[output * inputs_ + input];
  }
}

void Factor::apply(const double* rows, int64_t count, double* results, const void* next) const {
  routines().multiply({.a = rows,
                       .row_step = inputs_,
                       .inner_step = 1,
                       .b = elements<double>(weights_),
                       .y = results,
                       .rows = count,
                       .inner = inputs_,
                       .columns = step_,
                       .start = offsets_.data(),
                       .next = next});
}

void Factor::add_transposed(const double* rows, int64_t count, const double* results, double* sums) const {
  routines().multiply({.a = rows,
                       .row_step = 1,
                       .inner_step = inputs_,
                       .b = results,
                       .y = sums,
                       .rows = inputs_,
                       .inner = count,
                       .columns = step_,
                       .next = rows + count * inputs_});
}

std::vector<double> Factor::unpack(const double* sums) const {
  std::vector<double> values(outputs_ * inputs_);
  for (int64_t output = 0; output < outputs_; ++output) {
    for (int64_t input = 0; input < inputs_; ++input) values[output * inputs_ + input] = sums[input * step_ + output];
  }
  return values;
}

std::vector<double> Factor::apply(const Matrix& x, ThreadPool& pool) const {
  std::vector<double> all(x.rows() * outputs_);
  for_chunks(pool, x.rows(), 1024, [&](int64_t begin, int64_t end) {
    std::vector<double> results;
    for_blocks(x, begin, end, [&](const double* block, int64_t first, int64_t rows) {
      results.resize(rows * step_);
      apply(block, rows, results.data());
      for (int64_t i = 0; i < rows; ++i) std::copy_n(&results[i * step_], outputs_, &all[(first + i) * outputs_]);
    });
  });
  return all;
}

std::vector<double> offsets_for_center(std::span<const double> weights, std::span<const double> center) {
  std::vector<double> offsets;
  for (size_t first = 0; first < weights.size(); first += center.size()) {
    offsets.push_back(-std::inner_product(center.begin(), center.end(), weights.data() + first, 0.0));
  }
  return offsets;
}

std::vector<double> centered(const Matrix& x, std::span<const double> center) {
  std::vector<double> values(x.rows() * x.columns());
  subtract_center(x, 0, x.rows(), center, values.data());
  return values;
}

std::vector<double> normal_product(const Matrix& x, std::span<const double> center, std::span<const double> weights,
                                   std::span<const double> y, ThreadPool& pool) {
  constexpr int64_t block = 48;
  const Factor factor(weights, std::vector<double>(weights.size() / center.size()));
  const auto add = [&](int64_t begin, int64_t end, std::span<double> sums) {
    std::vector<double> values(block * x.columns());
    std::vector<double> results(block * factor.step());
    for (int64_t first = begin; first < end; first += block) {
      const int64_t rows = std::min(block, end - first);
      subtract_center(x, first, rows, center, values.data());
      factor.apply(values.data(), rows, results.data(), row_address(x, first + rows));
      for (int64_t i = 0; !y.empty() && i < rows; ++i) results[i] -= y[first + i];
      factor.add_transposed(values.data(), rows, results.data(), sums.data());
    }
  };
  return factor.unpack(sum_chunks(pool, x.rows(), 10 * block, x.columns() * factor.step(), add).data());
}

}  // namespace treadle::ml

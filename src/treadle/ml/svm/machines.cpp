#include "treadle/ml/svm/machines.h"

#include <algorithm>
#include <cmath>

#include "treadle/base/format.h"
#include "treadle/ml/chunks.h"
#include "treadle/ml/state.h"
#include "treadle/sci/dense.h"

namespace treadle::ml {

KernelMachines::KernelMachines(const KernelFunction& kernel, const std::vector<Solved>& solved,
                               const std::vector<double>& points, std::vector<double> centre)
    : kernel_(kernel), centre_(std::move(centre)) {
  const int64_t width = kernel.width;
  const auto add_vector = [&](const double* vector) {
    vectors_.insert(vectors_.end(), vector, vector + width);
    return static_cast<int32_t>(std::ssize(vectors_) / width - 1);
  };
  std::vector<int32_t> index_of(points.size() / width, -1);
  for (const Solved& machine : solved) {
    std::vector<double> weights(width);
    for (const auto& [row, coefficient] : machine.terms) {
      if (kernel.radial) {
        if (index_of[row] < 0) index_of[row] = add_vector(&points[row * width]);
        indices_.push_back(index_of[row]);
        coefficients_.push_back(coefficient);
      } else {
        for (int64_t i = 0; i < width; ++i) weights[i] += coefficient * points[row * width + i];
      }
    }
    if (!kernel.radial) {
      indices_.push_back(add_vector(weights.data()));
      coefficients_.push_back(1);
    }
    ends_.push_back(std::ssize(indices_));
    biases_.push_back(machine.bias);
  }
  pack();
}

KernelMachines::KernelMachines(const State& state, int64_t width, bool radial, int64_t machines)
    : kernel_{width, radial, state.get<double>("gamma", {1})[0]},
      centre_(state.get<double>("centre", {width})),
      vectors_(state.get<double>("vectors", {-1, width})),
      biases_(state.get<double>("biases", {machines})),
      ends_(state.get<int64_t>("ends", {machines})),
      indices_(state.get<int32_t>("indices")),
      coefficients_(state.get<double>("coefficients", {std::ssize(indices_)})) {
  const auto exists = [&](int32_t index) { return index >= 0 && index < std::ssize(vectors_) / width; };
  if (ends_.empty() || ends_.front() < 0 || !std::ranges::is_sorted(ends_) || ends_.back() != std::ssize(indices_) ||
      !std::ranges::all_of(indices_, exists) || !(kernel_.gamma >= 0)) {
    fail(ErrorKind::invalid_data, "svm: the saved support vectors are damaged. Fit the model again.");
  }
  pack();
}

void KernelMachines::pack() {
  for (const std::vector<double>* numbers : {&centre_, &vectors_, &biases_, &coefficients_}) {
    if (!sci::all_finite(*numbers)) {
      fail(ErrorKind::numeric, "svm: the model holds a number that is not finite. Fit it again, on scaled columns.");
    }
  }
  std::vector<const double*> rows;
  for (size_t first = 0; first < vectors_.size(); first += kernel_.width) rows.push_back(&vectors_[first]);
  packed_.emplace(kernel_, rows);
}

void KernelMachines::save(State& state) const {
  state.put("gamma", std::vector{kernel_.gamma});
  state.put("centre", centre_);
  state.put("vectors", vectors_, {std::ssize(vectors_) / kernel_.width, kernel_.width});
  state.put("biases", biases_);
  state.put("ends", ends_);
  state.put("indices", indices_);
  state.put("coefficients", coefficients_);
}

void KernelMachines::decide(const Matrix& x, ThreadPool& pool,
                            const std::function<void(int64_t, std::span<const double>)>& use) const {
  for_chunks(pool, x.rows(), 64, [&](int64_t begin, int64_t end) {
    std::vector<double> buffer;
    const double* rows = x.read_rows(begin, end, buffer);
    std::vector<double> point(kernel_.width);
    std::vector<double> kernels(packed_->padded());
    std::vector<double> decisions(count());
    for (int64_t row = begin; row < end; ++row, rows += kernel_.width) {
      std::transform(rows, rows + kernel_.width, centre_.begin(), point.begin(), std::minus());
      packed_->evaluate(point.data(), 0, packed_->padded(), kernels.data());
      for (int64_t machine = 0, term = 0; machine < count(); ++machine) {
        double sum = biases_[machine];
        for (; term < ends_[machine]; ++term) sum += coefficients_[term] * kernels[indices_[term]];
        decisions[machine] = sum;
      }
      use(row, decisions);
    }
  });
}

}  // namespace treadle::ml

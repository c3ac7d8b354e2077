#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "treadle/ml/svm/smo.h"

namespace treadle::ml {

class Matrix;
struct State;

/// Fitted kernel machines, which share their support vectors. A linear one has a single vector: its weights.
class KernelMachines {
 public:
  /// A support vector among the training rows.
  struct Term {
    int64_t row;
    double coefficient;
  };
  struct Solved {
    std::vector<Term> terms;
    double bias;
  };

  /// The machines were solved on `points`, [rows, width], from which `centre` had been subtracted.
  KernelMachines(const KernelFunction& kernel, const std::vector<Solved>& solved, const std::vector<double>& points,
                 std::vector<double> centre);
  /// Checks every size and index.
  KernelMachines(const State& state, int64_t width, bool radial, int64_t machines);

  void save(State& state) const;

  int64_t count() const { return std::ssize(biases_); }
  /// Calls `use` with each row's decisions, one for each machine.
  void decide(const Matrix& x, ThreadPool& pool,
              const std::function<void(int64_t row, std::span<const double> decisions)>& use) const;

 private:
  void pack();

  KernelFunction kernel_;
  std::vector<double> centre_;   // [width]
  std::vector<double> vectors_;  // [vectors, width], centred
  std::vector<double> biases_;   // [machines]
  std::vector<int64_t> ends_;    // [machines], of each one's run in the next two
  std::vector<int32_t> indices_;
  std::vector<double> coefficients_;
  std::optional<KernelPoints> packed_;
};

}  // namespace treadle::ml

#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "support/files.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/io/safetensors.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {

/// The tensors that a fixture's script recorded, on a CPU backend.
class Recorded {
 public:
  explicit Recorded(std::string_view path, const cpu::Options& options = {.threads = 1})
      : file_(fixture(path)), backend_(cpu::make_backend(options)) {}

  Backend& backend() const { return *backend_; }

  /// A new copy.
  Tensor operator[](const std::string& name) const {
    const TensorEntry* entry = file_.find(name);
    if (entry == nullptr) throw std::out_of_range("The fixture has no " + name);
    return entry->tensor().to(*backend_);
  }

  /// The tolerance is absolute, and relative for values beyond 1.
  void expect(const std::string& name, const Tensor& actual, double tolerance = 1e-5) const {
    const Tensor wanted = (*this)[name];
    ASSERT_EQ(actual.shape(), wanted.shape()) << name;
    const std::vector<float> ours = cast(actual.detach(), DType::f32).read<float>();
    const std::vector<float> theirs = wanted.read<float>();
    for (size_t i = 0; i < ours.size(); ++i) {
      ASSERT_NEAR(ours[i], theirs[i], tolerance * std::fmax(1, std::fabs(theirs[i]))) << name << ", value " << i;
    }
  }

 private:
  SafetensorsFile file_;
  std::shared_ptr<Backend> backend_;
};

}  // namespace treadle::testing

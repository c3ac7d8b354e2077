#pragma once

namespace treadle {

/// While one lives, this thread's linear layers, packed attention and head, and their gradients, may round what they
/// multiply to bf16. Sums and all tensors stay f32. CUDA does so, on its tensor cores; a program keeps the choice that
/// held when its ops were recorded.
class Bf16Compute {
 public:
  explicit Bf16Compute(bool on = true);
  Bf16Compute(const Bf16Compute&) = delete;
  Bf16Compute& operator=(const Bf16Compute&) = delete;
  ~Bf16Compute();

  static bool is_on();

 private:
  bool outer_;
};

}  // namespace treadle

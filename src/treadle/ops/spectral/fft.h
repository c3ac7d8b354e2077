// Discrete Fourier transforms of any length, in O(n log n). They are computed in f64. f32, c64 and the 16-bit floats
// give c64 or f32, and all else c128 or f64.
#pragma once

#include <optional>

#include "treadle/core/tensor.h"

namespace treadle {

/// Which direction is divided by the length; `orthonormal` divides both by its root.
enum class FftScaling { backward, forward, orthonormal };

struct FftOptions {
  /// The signal's length, to which it is cut or padded with zeros.
  std::optional<int64_t> length;
  int dimension = -1;
  FftScaling scaling = FftScaling::backward;
};

struct FftAttributes {
  bool inverse = false;
  double scale = 1;
};

/// Op "fft": inputs (contiguous f64 [..., length, 2], the real and imaginary parts), attributes FftAttributes.
Tensor fft(const Tensor& x, const FftOptions& options = {});
Tensor ifft(const Tensor& x, const FftOptions& options = {});

/// The length / 2 + 1 frequencies of a real signal that are not negative.
Tensor rfft(const Tensor& x, const FftOptions& options = {});
/// The real signal again. Unless its length is given, that is even.
Tensor irfft(const Tensor& x, const FftOptions& options = {});

struct Fft2Options {
  std::optional<int64_t> rows;
  std::optional<int64_t> columns;
  FftScaling scaling = FftScaling::backward;
};

/// The same over the last two dimensions. A real signal's last is halved.
Tensor fft2(const Tensor& x, const Fft2Options& options = {});
Tensor ifft2(const Tensor& x, const Fft2Options& options = {});
Tensor rfft2(const Tensor& x, const Fft2Options& options = {});
Tensor irfft2(const Tensor& x, const Fft2Options& options = {});

/// f64 [length]: the frequency of each value of `fft`, for samples that are `spacing` apart.
Tensor fft_frequencies(int64_t length, double spacing, Backend& backend);

}  // namespace treadle

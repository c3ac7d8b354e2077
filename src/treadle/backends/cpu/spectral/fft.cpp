// A length with small factors is transformed in Stockham's order, which needs no reordering pass. Any other becomes a
// convolution with a chirp (Bluestein), at a length that is a power of two.
#include "treadle/ops/spectral/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numbers>
#include <utility>

#include "treadle/backends/cpu/kernel.h"

namespace treadle::cpu {
namespace {

/// std::complex multiplies through a library call, for the sake of infinities.
struct Complex {
  double real = 0;
  double imaginary = 0;

  Complex operator+(Complex z) const { return {real + z.real, imaginary + z.imaginary}; }
  Complex operator-(Complex z) const { return {real - z.real, imaginary - z.imaginary}; }
  Complex operator*(Complex z) const {
    return {real * z.real - imaginary * z.imaginary, real * z.imaginary + imaginary * z.real};
  }
  Complex conjugate() const { return {real, -imaginary}; }
  Complex times_minus_i() const { return {imaginary, -real}; }
};

/// exp(-2 pi i k / n), exact at the quarters.
Complex root_of_unity(int64_t k, int64_t n) {
  const double angle = std::numbers::pi / 2 * static_cast<double>(4 * k % n) / static_cast<double>(n);
  Complex root{std::cos(angle), -std::sin(angle)};
  for (int64_t quarter = 0; quarter < 4 * k / n; ++quarter) root = root.times_minus_i();
  return root;
}

constexpr int most_radix = 31;

/// Empty where a prime factor is greater than `most_radix`, and for 1.
std::vector<int> radices_of(int64_t length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= most_radix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? radices : std::vector<int>();
}

class Stockham {
 public:
  explicit Stockham(int64_t length) : radices_(radices_of(length)), roots_(length) {
    for (int64_t k = 0; k < length; ++k) roots_[k] = root_of_unity(k, length);
  }

  int64_t length() const { return std::ssize(roots_); }

  /// Overwrites both, and returns the one that holds the transform of x.
  Complex* run(Complex* x, Complex* spare) const {
    int64_t stride = 1;
    for (const int radix : radices_) {
      (this->*(radix == 4   ? &Stockham::pass<4>
               : radix == 2 ? &Stockham::pass<2>
                            : &Stockham::pass<0>))(radix, stride, x, spare);
      std::swap(x, spare);
      stride *= radix;
    }
    return x;
  }

 private:
  /// The transform of `radix` values that are `gap` apart. A `fixed` of 0 takes any radix.
  template <int fixed>
  void butterfly(int radix, const Complex* x, int64_t gap, Complex* y) const {
    if constexpr (fixed == 2) {
      y[0] = x[0] + x[gap];
      y[1] = x[0] - x[gap];
    } else if constexpr (fixed == 4) {
      const Complex even[] = {x[0] + x[2 * gap], x[0] - x[2 * gap]};
      const Complex odd[] = {x[gap] + x[3 * gap], (x[gap] - x[3 * gap]).times_minus_i()};
      for (int t = 0; t < 2; ++t) {
        y[t] = even[t] + odd[t];
        y[t + 2] = even[t] - odd[t];
      }
    } else {
      for (int t = 0; t < radix; ++t) {
        Complex total = x[0];
        for (int r = 1, turn = t; r < radix; ++r, turn += turn + t < radix ? t : t - radix) {
          total = total + x[r * gap] * roots_[turn * gap];
        }
        y[t] = total;
      }
    }
  }

  /// Splits each of `stride` interleaved transforms into `radix` shorter ones.
  template <int fixed>
  void pass(int any_radix, int64_t stride, const Complex* x, Complex* y) const {
    const int radix = fixed == 0 ? any_radix : fixed;
    const int64_t gap = length() / radix;
    Complex parts[fixed == 0 ? most_radix : fixed];
    for (int64_t first = 0; first < gap; first += stride) {
      for (int64_t q = 0; q < stride; ++q) {
        butterfly<fixed>(radix, x + first + q, gap, parts);
        y[first * radix + q] = parts[0];
#pragma GCC unroll 4
        for (int t = 1; t < radix; ++t) y[first * radix + t * stride + q] = parts[t] * roots_[first * t];
      }
    }
  }

  std::vector<int> radices_;
  std::vector<Complex> roots_;
};

class Plan {
 public:
  explicit Plan(int64_t length)
      : length_(length),
        inner_(radices_of(length).empty() ? static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length - 1)) : length) {
    const int64_t size = inner_.length();
    if (size == length) return;
    std::vector<Complex> work(room());
    for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
      chirp_.push_back(root_of_unity(square, 2 * length));
      work[k] = work[(size - k) % size] = chirp_[k].conjugate() * Complex{1 / static_cast<double>(size)};
    }
    const Complex* spectrum = inner_.run(work.data(), work.data() + size);
    filter_.assign(spectrum, spectrum + size);
  }

  /// The values of scratch that `run` needs.
  int64_t room() const { return 2 * inner_.length(); }

  /// The inverse is the conjugate of the transform of the conjugate.
  void run(const Complex* x, const FftAttributes& attributes, Complex* work, Complex* y) const {
    for (int64_t k = 0; k < length_; ++k) work[k] = attributes.inverse ? x[k].conjugate() : x[k];
    const Complex* result = chirp_.empty() ? inner_.run(work, work + length_) : convolve(work);
    const double imaginary_scale = attributes.inverse ? -attributes.scale : attributes.scale;
    for (int64_t k = 0; k < length_; ++k)
      y[k] = {result[k].real * attributes.scale, result[k].imaginary * imaginary_scale};
  }

 private:
  const Complex* convolve(Complex* work) const {
    const int64_t size = inner_.length();
    for (int64_t k = 0; k < size; ++k) work[k] = k < length_ ? work[k] * chirp_[k] : Complex();
    const Complex* spectrum = inner_.run(work, work + size);
    for (int64_t k = 0; k < size; ++k) work[k] = (spectrum[k] * filter_[k]).conjugate();
    const Complex* result = inner_.run(work, work + size);
    for (int64_t k = 0; k < length_; ++k) work[k] = result[k].conjugate() * chirp_[k];
    return work;
  }

  int64_t length_;
  Stockham inner_;
  std::vector<Complex> chirp_;   // exp(-pi i k^2 / length); empty where `inner_` has that length
  std::vector<Complex> filter_;  // the transform of its conjugate, over the inner length
};

}  // namespace

bool fft_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  if (!is_dense(x)) return false;
  if (x.count() == 0) return true;
  const int64_t length = x.size(-2);
  const int64_t lines = x.count() / (2 * length);
  const auto plan = std::make_shared<const Plan>(length);
  const int tasks = std::min(kernel.tasks_for(lines, 32 * length), kernel.workers());
  const Tensor room = kernel.add_workspace(node, tasks * plan->room() * int64_t{sizeof(Complex)});
  kernel.add_phase(tasks, [=, y = node.outputs[0], attributes = node.get<FftAttributes>()](Task task) {
    const Range share = task.share(lines);
    for (int64_t i = share.begin; i < share.end; ++i) {
      plan->run(data<Complex>(x) + i * length, attributes, data<Complex>(room) + task.index * plan->room(),
                data<Complex>(y) + i * length);
    }
  });
  return true;
}

}  // namespace treadle::cpu

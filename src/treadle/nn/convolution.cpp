#include "treadle/nn/convolution.h"

#include "treadle/base/format.h"

namespace treadle {
namespace {

Shape filter_shape(int64_t out, int64_t in, int64_t size) { return {out, in, size}; }
Shape filter_shape(int64_t out, int64_t in, Extent size) { return {out, in, size.height, size.width}; }

}  // namespace

template <class Size>
Conv<Size>::Conv(const Weights& weights, const ConvOptions<Size>& options)
    : sliding_{options.stride, options.padding, options.dilation, options.groups} {
  const int64_t groups = options.groups;
  if (groups < 1 || options.in < groups || options.out < groups || options.in % groups + options.out % groups != 0) {
    fail(ErrorKind::invalid_argument, "Conv: {} inputs and {} outputs do not both divide into {} groups.", options.in,
         options.out, groups);
  }
  weight_ = weights.load({.name = "weight", .shape = filter_shape(options.out, options.in / groups, options.size)});
  if (options.bias) bias_ = weights.load({.name = "bias", .shape = {options.out}, .initial = Initial::zeros});
}

template <class Size>
Tensor Conv<Size>::operator()(const Tensor& x) const {
  if constexpr (std::is_same_v<Size, Extent>) {
    return conv2d(x, weight_, bias_, sliding_);
  } else {
    return conv1d(x, weight_, bias_, sliding_);
  }
}

template class Conv<int64_t>;
template class Conv<Extent>;

}  // namespace treadle

#include <array>
#include <cmath>

#include "ops/harness.h"
#include "treadle/ops/reduce/channel_norm.h"
#include "treadle/ops/training/dropout.h"
#include "treadle/ops/window/convolution.h"
#include "treadle/ops/window/pool.h"

namespace treadle::testing {
namespace {

const ImageWindow windows[] = {{.size = 2, .stride = 2},
                               {.size = {3, 2}, .stride = {2, 1}, .padding = 1},
                               {.size = {2, 3}, .stride = {1, 3}, .padding = {4, 2}, .dilation = {3, 2}, .fill = 7}};

/// The pixel of each value of each window of a 7 by 6 image, or -1 for padding, found by sliding until it does not fit.
struct Taps {
  explicit Taps(const ImageWindow& w) : size(w.size.height * w.size.width) {
    for (int64_t top = -w.padding.height; top + (w.size.height - 1) * w.dilation.height < 7 + w.padding.height;
         top += w.stride.height, ++rows) {
      for (int64_t left = -w.padding.width; left + (w.size.width - 1) * w.dilation.width < 6 + w.padding.width;
           left += w.stride.width, ++count) {
        for (int64_t tap = 0; tap < size; ++tap) {
          const int64_t y = top + tap / w.size.width * w.dilation.height;
          const int64_t x = left + tap % w.size.width * w.dilation.width;
          pixels.push_back(y < 0 || y >= 7 || x < 0 || x >= 6 ? -1 : y * 6 + x);
        }
      }
    }
  }

  double read(const Array& x, int64_t channel, int64_t window, int64_t tap, double fill) const {
    const int64_t pixel = pixels[window * size + tap];
    return pixel < 0 ? fill : x[channel * 42 + pixel];
  }

  Array image(int64_t batch, int64_t channels) const { return result_of({batch, channels, rows, count / rows}); }

  int64_t size;
  int64_t rows = 0;
  int64_t count = 0;
  std::vector<int64_t> pixels;
};

OP_TABLE(Unfold) {
  for (const ImageWindow& window : windows) {
    const Taps taps(window);
    const Shape shape = {2, 3, taps.size, taps.count};
    rows.push_back({.op = "unfold",
                    .label = to_string(shape),
                    .inputs = {random.uniform({2, 3, 7, 6})},
                    .call = [=](const Tensors& in) -> Tensors { return {unfold(in[0], window)}; },
                    .reference = [=](const Arrays& in) -> Arrays {
                      Array y = result_of(shape);
                      for (int64_t i = 0; i < std::ssize(y.values); ++i) {
                        const int64_t line = i / taps.count;
                        y.values[i] = taps.read(in[0], line / taps.size, i % taps.count, line % taps.size, window.fill);
                      }
                      return {y};
                    }});
    rows.push_back({.op = "fold",
                    .label = to_string(shape),
                    .inputs = {random.uniform(shape)},
                    .call = [=](const Tensors& in) -> Tensors { return {fold(in[0], {window, {7, 6}})}; },
                    .reference = [=](const Arrays& in) -> Arrays {
                      Array y = result_of({2, 3, 7, 6});
                      for (int64_t i = 0; i < std::ssize(in[0].values); ++i) {
                        const int64_t line = i / taps.count;
                        const int64_t pixel = taps.pixels[i % taps.count * taps.size + line % taps.size];
                        if (pixel >= 0) y.values[line / taps.size * 42 + pixel] += in[0][i];
                      }
                      return {y};
                    },
                    .tolerance = 1e-6});
  }
}

Array convolved(const Arrays& in, const Taps& taps, int64_t groups) {
  const int64_t outputs = in[1].size(0);
  const int64_t inputs = in[1].size(1);
  Array y = taps.image(in[0].size(0), outputs);
  for (int64_t i = 0; i < std::ssize(y.values); ++i) {
    const int64_t out = i / taps.count % outputs;
    const int64_t first = (i / taps.count / outputs * groups + out / (outputs / groups)) * inputs;
    y.values[i] = in[2].defined() ? in[2][out] : 0;
    for (int64_t j = 0; j < inputs * taps.size; ++j) {
      y.values[i] += in[1][out * inputs * taps.size + j] *
                     taps.read(in[0], first + j / taps.size, i % taps.count, j % taps.size, 0);
    }
  }
  return y;
}

OP_TABLE(Conv2d) {
  for (const ImageWindow& w : windows) {
    for (const auto& [batch, groups] : {std::pair(2, 1), std::pair(3, 2), std::pair(0, 1)}) {
      const Sliding<Extent> sliding{w.stride, w.padding, w.dilation, groups};
      rows.push_back(
          {.op = "conv2d",
           .label = to_string({batch, groups, w.size.height, w.size.width}),
           .inputs = {random.uniform({batch, 4, 7, 6}), random.uniform({6, 4 / groups, w.size.height, w.size.width}),
                      groups == 1 ? random.uniform({6}) : Array()},
           .call = [=](const Tensors& in) -> Tensors { return {conv2d(in[0], in[1], in[2], sliding)}; },
           .reference = [=](const Arrays& in) -> Arrays { return {convolved(in, Taps(w), sliding.groups)}; },
           .tolerance = 1e-6});
    }
  }
}

Array pooled(const Array& x, const Taps& taps, bool greatest) {
  Array y = taps.image(x.size(0), x.size(1));
  const double fill = greatest ? -INFINITY : 0;
  for (int64_t i = 0; i < std::ssize(y.values); ++i) {
    double& result = y.values[i] = fill;
    for (int64_t tap = 0; tap < taps.size; ++tap) {
      const double value = taps.read(x, i / taps.count, i % taps.count, tap, fill);
      if (!greatest) result += value / static_cast<double>(taps.size);
      if (greatest && (value > result || std::isnan(value))) result = value;
    }
  }
  return y;
}

OP_TABLE(Pools) {
  for (const ImageWindow& w : {windows[0], windows[1]}) {
    for (const bool greatest : {true, false}) {
      rows.push_back({.op = greatest ? "max_pool" : "average_pool",
                      .label = to_string({w.size.height, w.size.width}),
                      .inputs = {random.uniform({2, 3, 7, 6}, -2, 1).with(9, NAN)},
                      .call = [=](const Tensors& in) -> Tensors {
                        return {(greatest ? max_pool2d : average_pool2d)(in[0], {w.size, w.stride, w.padding})};
                      },
                      .reference = [=](const Arrays& in) -> Arrays { return {pooled(in[0], Taps(w), greatest)}; },
                      .tolerance = 1e-6});
    }
  }
}

/// Of x [3, 4, pixels], where value i is in the set `set_of(its example, its channel)`: y, and each set's statistics.
Arrays standardized(const Arrays& in, int64_t sets, const std::function<int64_t(int64_t, int64_t)>& set_of) {
  const int64_t total = std::ssize(in[0].values);
  const int64_t pixels = total / 12;
  const double count = static_cast<double>(total) / static_cast<double>(sets);
  const auto set = [&](int64_t i) { return set_of(i / pixels / 4, i / pixels % 4); };
  Array y = result_of(in[0].shape);
  Array mean = result_of({sets});
  Array variance = result_of({sets});
  for (int64_t i = 0; i < total; ++i) mean.values[set(i)] += in[0][i] / count;
  for (int64_t i = 0; i < total; ++i) variance.values[set(i)] += std::pow(in[0][i] - mean[set(i)], 2) / (count - 1);
  for (int64_t i = 0; i < total; ++i) {
    const double deviation = std::sqrt(variance[set(i)] * (count - 1) / count + 0.0625);
    y.values[i] = (in[0][i] - mean[set(i)]) / deviation * in[1][i / pixels % 4] + in[2][i / pixels % 4];
  }
  return {y, mean, variance};
}

OP_TABLE(ChannelNorms) {
  for (const Shape& shape : {Shape{3, 4}, Shape{3, 4, 5, 7}}) {
    const Arrays inputs = {random.uniform(shape, 4, 6), random.uniform({4}), random.uniform({4})};
    rows.push_back({.op = "group_norm",
                    .label = to_string(shape),
                    .inputs = inputs,
                    .call = [](const Tensors& in) -> Tensors { return {group_norm(in[0], in[1], in[2], {2, 0.0625})}; },
                    .reference = [](const Arrays& in) -> Arrays {
                      return {standardized(in, 6, [](int64_t n, int64_t channel) { return 2 * n + channel / 2; })[0]};
                    },
                    .tolerance = 1e-5});
    rows.push_back(
        {.op = "batch_norm",
         .label = to_string(shape),
         .inputs = inputs,
         .call = [](const Tensors& in) -> Tensors {
           const auto [y, seen] = batch_norm(in[0], in[1], in[2], 0.0625);
           return {y, seen.mean, seen.variance};
         },
         .reference = [](const Arrays& in) { return standardized(in, 4, [](int64_t, int64_t c) { return c; }); },
         .tolerance = 1e-5});
  }
}

/// Philox4x32-10, from its paper.
std::array<uint32_t, 4> philox_block(std::array<uint32_t, 2> key, std::array<uint32_t, 4> block) {
  for (int round = 0; round < 10; ++round, key[0] += 0x9E3779B9, key[1] += 0xBB67AE85) {
    const uint64_t a = uint64_t{0xD2511F53} * block[0];
    const uint64_t b = uint64_t{0xCD9E8D57} * block[2];
    block = {static_cast<uint32_t>(b >> 32) ^ block[1] ^ key[0], static_cast<uint32_t>(b),
             static_cast<uint32_t>(a >> 32) ^ block[3] ^ key[1], static_cast<uint32_t>(a)};
  }
  return block;
}

OP_TABLE(Dropout) {
  for (const Shape& shape : {Shape{0}, Shape{3, 37}}) {
    rows.push_back(
        {.op = "dropout",
         .label = to_string(shape),
         .inputs = {random.uniform(shape), array_of({1}, {41}, DType::i32)},
         .call = [](const Tensors& in) -> Tensors { return {dropout(in[0], in[1], {0.25, 0x500000007, 3})}; },
         .reference = [](const Arrays& in) -> Arrays {
           Array y = result_of(in[0].shape);
           for (uint32_t i = 0; i < y.values.size(); ++i) {
             const uint32_t word = philox_block({7, 5}, {i / 4, 3, 41, 0})[i % 4];
             y.values[i] = word < 1U << 30 ? 0 : in[0][i] / 0.75;
           }
           return {y};
         },
         .tolerance = 1e-6});
  }
}

}  // namespace
}  // namespace treadle::testing

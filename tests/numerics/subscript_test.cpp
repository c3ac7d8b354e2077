// x[...] against what NumPy gives for np.arange(24).reshape(2, 3, 4), and slices against Python's rule.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/numerics.h"

namespace treadle {
namespace {

using Doubles = std::vector<double>;
using Indices = std::vector<Index>;
using End = std::optional<int64_t>;

class Subscript : public ::testing::Test {
 protected:
  Tensor counting(const Shape& shape) {
    return arange(0, static_cast<double>(element_count(shape)), 1, DType::f64, *backend).reshape(shape);
  }
  Tensor picks(const Doubles& values, Shape shape = {-1}, DType dtype = DType::i64) {
    return from_doubles(values, {{std::ssize(values)}, dtype}, *backend).reshape(std::move(shape));
  }
  Tensor mask(const Doubles& values, Shape shape = {-1}) { return picks(values, std::move(shape), DType::boolean); }

  /// Reading gives these places. Writing, plain or taped, changes them and no others.
  void expect_places(const Shape& source, const Indices& indices, const Shape& shape, const Doubles& places) {
    Tensor x = counting(source);
    const Tensor part = subscript(x, indices);
    ASSERT_EQ(part.shape(), shape);
    EXPECT_EQ(to_doubles(part), places);
    Doubles expected = to_doubles(x);
    Doubles slopes;
    for (size_t i = 0; i < places.size(); ++i)
      expected[static_cast<size_t>(places[i])] = 100.0 + static_cast<double>(i);
    for (size_t i = 0; i < places.size(); ++i) {
      slopes.push_back(std::ranges::count(expected, 100 + i) > 0 ? places[i] : 0);
    }
    const Tensor values = make_parameter(counting(shape) + 100);
    assign(x, indices, values.detach());
    EXPECT_EQ(to_doubles(x), expected);
    Tensor taped = counting(source);
    assign(taped, indices, values);
    EXPECT_EQ(to_doubles(taped), expected);
    EXPECT_EQ(to_doubles(gradients(sum(taped * counting(source), over_all()), {values})[0]), slopes);
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
};

/// range(*slice(start, stop, step).indices(size))
Doubles python_range(End start, End stop, int64_t step, int64_t size) {
  const int64_t lower = step < 0 ? -1 : 0;
  const int64_t upper = step < 0 ? size - 1 : size;
  const auto bound = [&](End end, int64_t absent) {
    return !end ? absent : *end < 0 ? std::max(*end + size, lower) : std::min(*end, upper);
  };
  Doubles places;
  const int64_t last = bound(stop, step < 0 ? lower : upper);
  for (int64_t at = bound(start, step < 0 ? upper : lower); step < 0 ? at > last : at < last; at += step) {
    places.push_back(static_cast<double>(at));
  }
  return places;
}

TEST_F(Subscript, EverySliceIsPythons) {
  const std::vector<End> ends = {{}, -6, -5, -2, -1, 0, 1, 4, 5, 6};
  const Tensor x = counting({5});
  for (const End start : ends) {
    for (const End stop : ends) {
      for (const int64_t step : {-9, -4, -2, -1, 1, 2, 3, 4, 9}) {
        EXPECT_EQ(to_doubles(subscript(x, {Slice{start, stop, step}})), python_range(start, stop, step, 5))
            << start.value_or(99) << ":" << stop.value_or(99) << ":" << step;
      }
    }
  }
  EXPECT_EQ(to_doubles(subscript(x, {Slice{.step = INT64_MIN}})), Doubles{4});
}

TEST_F(Subscript, ReadsAndWritesNumPysPlaces) {
  constexpr Slice all;
  const std::tuple<Indices, Shape, Doubles> cases[] = {
      {{1, -3}, {4}, {12, 13, 14, 15}},
      {{-1, 2, -4}, {}, {20}},
      {{Ellipsis{}, 1}, {2, 3}, {1, 5, 9, 13, 17, 21}},
      {{NewDimension{}, 1, Slice{.step = -2}, Slice{1, {}, 2}}, {1, 2, 2}, {21, 23, 13, 15}},
      {{0, 0, Slice{.step = -1}}, {4}, {3, 2, 1, 0}},
      {{Slice{0, 0}, Slice{.step = 2}}, {0, 2, 4}, {}},
      {{picks({1, -2, 1}), 2, 3}, {3}, {23, 11, 23}},
      {{all, picks({2, 0}, {2, 1}), picks({1, 3})}, {2, 2, 2}, {9, 11, 1, 3, 21, 23, 13, 15}},
      {{all, picks({1, 0}), picks({2, 0}, {2, 1})}, {2, 2, 2}, {6, 2, 4, 0, 18, 14, 16, 12}},
      {{picks({1, 0}), Slice{.stop = 2}, picks({0, 3})}, {2, 2}, {12, 16, 3, 7}},
      {{all, picks({2}), NewDimension{}, 1}, {1, 2, 1}, {9, 21}},
      {{Slice{.step = -1}, Slice{1, 2}, picks({3, 0})}, {2, 1, 2}, {19, 16, 7, 4}},
      {{all, picks({})}, {2, 0, 4}, {}},
      {{mask({0, 1, 0, 0, 0, 1}, {2, 3}), Slice{2}}, {2, 2}, {6, 7, 22, 23}},
      {{Ellipsis{}, 0, mask({1, 0, 0, 1})}, {2, 2}, {0, 3, 12, 15}},
      {{1, mask({1}, {}), 2}, {1, 4}, {20, 21, 22, 23}},
      {{mask({0}, {})}, {0, 2, 3, 4}, {}},
  };
  for (size_t i = 0; i < std::size(cases); ++i) {
    SCOPED_TRACE(i);
    const auto& [indices, shape, places] = cases[i];
    expect_places({2, 3, 4}, indices, shape, places);
  }
}

TEST_F(Subscript, ValuesBroadcastAndAreCast) {
  Tensor x = cast(counting({2, 2}), DType::i32);
  assign(x, {Slice{}, 1}, make_parameter(counting({1, 1, 1}) + 7.5));
  EXPECT_EQ(to_doubles(x), (Doubles{0, 7, 2, 7}));
  EXPECT_ERROR(assign(x, {0}, counting({2, 2})), "does not broadcast to [2]");
}

TEST_F(Subscript, IndicesThatNameNothingAreErrors) {
  const Tensor x = counting({2, 3});
  EXPECT_THROW(subscript(x, {2}), IndexError);
  EXPECT_ERROR(subscript(x, {-3}), "The index -3 is out of range for a dimension of size 2.");
  EXPECT_ERROR(subscript(x, {0, picks({3})}), "The index 3 is out of range for a dimension of size 3.");
  EXPECT_ERROR(subscript(x, {0, 0, 0}), "3 indices are too many for f64 [2, 3].");
  EXPECT_ERROR(subscript(x, {Ellipsis{}, Ellipsis{}}), "only one ellipsis");
  EXPECT_ERROR(subscript(x, {Slice{.step = 0}}), "The step of a slice cannot be 0.");
  EXPECT_ERROR(subscript(x, {picks({0, 0}), picks({0, 0, 0})}), "shapes [2] and [3] do not broadcast");
  EXPECT_ERROR(subscript(x, {counting({1})}), "An index is f64 [1], but must hold integers or booleans.");
  EXPECT_ERROR(subscript(x, {mask({1, 0, 1})}), "The mask is [3], but must be [2].");
  EXPECT_ERROR(subscript(counting({1}).broadcast_to({int64_t{1} << 31}), {picks({0})}), "reach over 2147483648 values");
}

TEST_F(Subscript, ABroadcastOrAParameterIsNotWritten) {
  Tensor spread = counting({1, 3}).broadcast_to({2, 3});
  EXPECT_ERROR(assign(spread, {0}, counting({3})), "f64 [2, 3] is read-only, or a broadcast.");
  EXPECT_TRUE(is_writable(spread.slice(0, 0, 1)));
  EXPECT_TRUE(is_writable(spread.slice(1, 0, 0)));
  Tensor view = transposed(make_parameter(counting({2, 3})));
  EXPECT_ERROR(assign(view, {0}, counting({2})), "is a parameter, or a view of one");
  Tensor product = view * 2;
  assign(product, {0}, counting({2}));
  EXPECT_EQ(to_doubles(product), (Doubles{0, 1, 2, 8, 4, 10}));
}

}  // namespace
}  // namespace treadle

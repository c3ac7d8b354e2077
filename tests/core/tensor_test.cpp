#include "treadle/core/tensor.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/core/host_buffer.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

using Floats = std::vector<float>;

class TensorTest : public ::testing::Test {
 protected:
  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  Tensor x = Tensor::from(Floats{0, 1, 2, 3, 4, 5}, {2, 3}, *backend);
};

TEST_F(TensorTest, ViewsShareTheirStorage) {
  x.slice(0, 1, 2).write(Floats{7, 8, 9});
  EXPECT_EQ(x.read<float>(), (Floats{0, 1, 2, 7, 8, 9}));
  EXPECT_EQ(x.slice(0, 1, 2).reshape({-1}).read<float>(), (Floats{7, 8, 9}));
}

TEST_F(TensorTest, StridedViewsHoldWhatNumPyWould) {
  EXPECT_EQ(contiguous(x.transpose(0, -1)).read<float>(), (Floats{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(contiguous(x.slice(1, 1, 3)).read<float>(), (Floats{1, 2, 4, 5}));
  EXPECT_EQ(contiguous(x.slice(1, 2, 3).broadcast_to({1, 2, 2})).read<float>(), (Floats{2, 2, 5, 5}));
  EXPECT_EQ(x.unsqueeze(1).shape(), (Shape{2, 1, 3}));
  EXPECT_TRUE(x.unsqueeze(-1).is_contiguous());
}

TEST_F(TensorTest, AnyStridesStayWithinTheStorage) {
  EXPECT_EQ(contiguous(x.as_strided({2, 2}, {1, 3}, 1)).read<float>(), (Floats{1, 4, 2, 5}));
  EXPECT_EQ(x.as_strided({0, 9}, {7, 7}, 6).count(), 0);
  EXPECT_ERROR(x.as_strided({2, 2}, {1, 3}, 2), "no view of [2, 2]");
  EXPECT_ERROR(x.as_strided({3}, {int64_t{1} << 62}), "no view");
  EXPECT_ERROR(x.as_strided({2}, {-1}, 1), "no view");
}

TEST_F(TensorTest, BadViewsAreRefusedWithTheirShapes) {
  EXPECT_ERROR(x.reshape({4, -1}), "f32 [2, 3]", "[4, -1]");
  EXPECT_ERROR(x.transpose(0, 1).reshape({6}), "strided");
  EXPECT_ERROR(x.slice(1, 2, 4), "2 to 4", "dimension 1");
  EXPECT_ERROR(x.broadcast_to({2, 4}), "[2, 4]");
  EXPECT_ERROR(x.size(2), "no dimension 2");
  EXPECT_ERROR(x.transpose(0, 1).read<float>(), "contiguous");
  EXPECT_ERROR(x.read<int32_t>(), "does not hold i32");
  EXPECT_ERROR(x.write(Floats{1}), "24 bytes, not 4");
}

TEST_F(TensorTest, BlocksStayWholeAndInTheLastDimension) {
  const Tensor blocks = Tensor::zeros({{4, 64}, DType::q8_0}, *backend);
  EXPECT_EQ(blocks.bytes(), 8 * 34);
  EXPECT_EQ(blocks.slice(0, 1, 3).slice(1, 32, 64).offset(), 3U * 34);
  EXPECT_ERROR(blocks.slice(1, 0, 16), "no range");
  EXPECT_ERROR(blocks.transpose(0, 1), "last dimension");
  EXPECT_ERROR(Tensor::zeros({{4, 48}, DType::q8_0}, *backend), "multiple of 32");
}

TEST_F(TensorTest, ImpossibleShapesAllocateNothing) {
  EXPECT_ERROR(Tensor::zeros({{int64_t{1} << 40, int64_t{1} << 40}}, *backend), "impossible");
  EXPECT_ERROR(Tensor::zeros({{-2}}, *backend), "impossible");
}

TEST_F(TensorTest, NothingMovesBetweenDevicesByItself) {
  const auto other = cpu::make_backend({.threads = 1});
  EXPECT_ERROR(x + x.to(*other), "add", "two devices");
  EXPECT_ERROR(x + Tensor::on_host({{2, 3}}), "host data");
  EXPECT_EQ((x + x.to(*other).to(*backend)).read<float>(), (Floats{0, 2, 4, 6, 8, 10}));
}

TEST_F(TensorTest, AFilesBytesAreReadOnly) {
  const testing::TemporaryFolder folder;
  const auto buffer = map_host_buffer(folder.write("bytes", "abcd"));
  const Tensor part = Tensor::on_host({{2}, DType::u8}, buffer, 1);
  EXPECT_EQ(part.read<uint8_t>(), (std::vector<uint8_t>{'b', 'c'}));
  EXPECT_ERROR(part.write(std::vector<uint8_t>{1, 2}), "part of a file");
  EXPECT_ERROR(Tensor::on_host({{4}, DType::u8}, buffer, 1), "pass the end");
}

}  // namespace
}  // namespace treadle

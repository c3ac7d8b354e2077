// Each bound on shapes, views and memory, from both sides.
#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/files.h"
#include "support/stand_in_backend.h"
#include "treadle/core/host_buffer.h"
#include "treadle/core/planner.h"
#include "treadle/core/weight_source.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/index/put.h"

namespace treadle {
namespace {

class Bounds : public ::testing::Test {
 protected:
  Tensor zeros(Shape shape, DType dtype = DType::f32) { return Tensor::zeros({std::move(shape), dtype}, *backend); }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  Tensor x = zeros({2, 3});
  Tensor blocks = zeros({2, 4, 64}, DType::q8_0);
};

TEST_F(Bounds, OfACount) {
  EXPECT_EQ(element_count({1 << 28, 1 << 28}), int64_t{1} << 56);
  EXPECT_ERROR(element_count({1 << 28, (1 << 28) + 1}), "is impossible");
  EXPECT_ERROR(element_count({0, 1 << 30, 1 << 30}), "is impossible");
  EXPECT_EQ(element_count({3, 0, 2}), 0);
  EXPECT_ERROR(zeros({}, DType::q8_0), "the shape is []");
}

TEST_F(Bounds, OfDimensions) {
  EXPECT_EQ(x.axis(-2), 0);
  EXPECT_ERROR(x.axis(-3), "f32 [2, 3] has no dimension -3.");
  EXPECT_EQ(x.unsqueeze(-3).strides(), (Shape{6, 3, 1}));
  EXPECT_EQ(x.unsqueeze(2).strides(), (Shape{3, 1, 1}));
  EXPECT_ERROR(x.unsqueeze(-4), "cannot take a new dimension -4");
  EXPECT_ERROR(x.unsqueeze(3), "cannot take a new dimension 3");
  EXPECT_ERROR(x.broadcast_to({3}), "f32 [2, 3] does not broadcast to [3]");
  EXPECT_EQ(zeros({0, 3}).reshape({0, -1}).shape(), (Shape{0, 0}));
}

TEST_F(Bounds, OfSlices) {
  EXPECT_EQ(x.slice(1, 3, 3).shape(), (Shape{2, 0}));
  EXPECT_ERROR(x.slice(1, -1, 2), "no range -1 to 2");
  EXPECT_ERROR(x.slice(1, 2, 1), "no range 2 to 1");
  EXPECT_TRUE(x.slice(0, 0, 0).transpose(0, 1).is_contiguous());
  EXPECT_EQ(x.slice(0, 1, 2).as_strided({3}, {1}).offset(), 12U);
  EXPECT_ERROR(x.slice(0, 1, 2).as_strided({4}, {1}), "no view of [4]");
  EXPECT_EQ(x.as_strided({}, {}, 5).offset(), 20U);
  EXPECT_ERROR(x.as_strided({}, {}, 6), "from value 6");
  EXPECT_ERROR(x.as_strided({0}, {1}, 7), "from value 7");
  EXPECT_ERROR(x.as_strided({1}, {1}, -1), "from value -1");
  EXPECT_ERROR(x.as_strided({2}, {}), "with strides []");
}

TEST_F(Bounds, OfBlocks) {
  EXPECT_ERROR(blocks.slice(2, 16, 32), "no range 16 to 32");
  EXPECT_EQ(blocks.transpose(0, 1).shape(), (Shape{4, 2, 64}));
  EXPECT_EQ(blocks.transpose(2, 2).shape(), blocks.shape());
  EXPECT_ERROR(blocks.transpose(2, 1), "must stay in the last dimension");
  EXPECT_EQ(blocks.unsqueeze(2).shape(), (Shape{2, 4, 1, 64}));
  EXPECT_ERROR(blocks.unsqueeze(3), "cannot take a new dimension 3");
  EXPECT_ERROR(blocks.as_strided({1}, {1}), "as_strided: q8_0");
}

TEST_F(Bounds, OfAStorage) {
  EXPECT_EQ(Tensor(x.storage(), {{24}, DType::u8}).bytes(), 24);
  EXPECT_ERROR(Tensor(x.storage(), {{25}, DType::u8}), "u8 [25] needs 25 bytes, but its storage has 24.");
  const auto buffer = allocate_host_buffer(8);
  EXPECT_EQ(Tensor::on_host({{0}}, buffer, 8).host_data(), buffer->data() + 8);
  EXPECT_ERROR(Tensor::on_host({{0}}, buffer, 9), "0 bytes at offset 9 pass the end of a buffer of 8.");
  EXPECT_ERROR(Tensor::on_host({{1}}, buffer, 5), "4 bytes at offset 5");
}

TEST_F(Bounds, AViewOfAPlacedStorageCountsBothOffsets) {
  const Tensor all = Tensor::from<float>({0, 1, 2, 3, 4, 5}, {6}, *backend);
  Storage part = *all.storage();
  part.offset = 8;
  part.size = 16;
  const Tensor view = Tensor(std::make_shared<Storage>(part), {{4}}).slice(0, 1, 2);
  EXPECT_EQ(view.read<float>(), std::vector<float>{3});
  view.write<float>({1});
  EXPECT_EQ(all.read<float>(), (std::vector<float>{0, 1, 2, 1, 4, 5}));
  const auto later = view.read_later();
  view.write<float>({7});
  EXPECT_EQ(std::to_integer<int>(later->wait()[3]), 0x3F) << "1 is 0x3F800000.";
}

TEST_F(Bounds, AnUndefinedTensorOrHostDataHasNoDevice) {
  EXPECT_ERROR(Tensor().backend(), "The tensor is undefined.");
  EXPECT_ERROR(Tensor().reshape({1}), "reshape: the tensor is undefined.");
  EXPECT_ERROR(Tensor::on_host({{2}}).backend(), "f32 [2] is host data.");
}

TEST_F(Bounds, AWeightComesFromContiguousFloatsOrBlocksOnTheHost) {
  EXPECT_NO_THROW(require_weight_source(blocks));
  const Tensor repacked = backend->load_weight(x, {.use = WeightUse::matrix});
  for (const Tensor& source :
       {Tensor(), Tensor::unplaced({{2}}, *backend), repacked, x.transpose(0, 1), zeros({}), zeros({2}, DType::i32)}) {
    EXPECT_ERROR(require_weight_source(source), "load_weight: " + to_string(source) + " is not contiguous host data");
  }
}

TEST_F(Bounds, NoOpWritesToAMappedWeight) {
  const testing::TemporaryFolder folder;
  const Tensor file = Tensor::on_host({{1, 2}}, map_host_buffer(folder.write("table", std::string(8, '\0'))), 0);
  const Tensor table = backend->load_weight(file, {.use = WeightUse::table});
  EXPECT_ERROR(put(table, zeros({1}, DType::i32), zeros({1, 2})), "put: f32 [1, 2] is part of a file");
}

/// Lends addresses without memory, like the system.
class Lender final : public testing::StandInBackend {
  std::shared_ptr<Buffer> allocate(size_t size) override { return std::make_shared<Buffer>(size); }
};

TEST_F(Bounds, ALargeResultOnTheCpuMustFitItsMemory) {
  const auto lender = std::make_shared<Lender>();
  const auto sum_of = [&](int64_t count) {
    const Tensor many = Tensor::zeros({{1}}, *lender).broadcast_to({count});
    return (many + many).bytes();
  };
  constexpr int64_t count = 64 << 20;
  EXPECT_EQ(sum_of(count), 4 * count) << "Another device refuses for itself.";
  lender->label = "cpu";
  EXPECT_EQ(sum_of(count - 1), 4 * count - 4) << "A smaller one is not worth asking.";
  lender->free_bytes = 4 * count;
  EXPECT_EQ(sum_of(count), 4 * count);
  EXPECT_ERROR(sum_of(2 * count),
               "add: the result, f32 [134217728], needs 512.0 MiB of memory, but 256.0 MiB are free.");
}

TEST(Planner, PutsEachValueInTheLowestGapThatHoldsIt) {
  // The second is gone when the last two come. Its place holds the third exactly, and a value's last step still counts.
  const std::vector<Lifetime> values = {{1024, 0, 5}, {512, 0, 1}, {512, 1, 5}, {257, 2, 3}, {1, 3, 4}, {256, 4, 4}};
  const ArenaPlan plan = plan_arena(values);
  EXPECT_EQ(plan.offsets, (std::vector<size_t>{0, 1024, 1536, 1024, 2048, 1024}));
  EXPECT_EQ(plan.size, 2304U);
}

}  // namespace
}  // namespace treadle

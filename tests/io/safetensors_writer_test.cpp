#include "treadle/io/safetensors_writer.h"

#include "support/errors.h"
#include "support/files.h"

namespace treadle::testing {
namespace {

using namespace std::string_literals;

template <class T>
Tensor host_tensor(const std::vector<T>& values, const Shape& shape) {
  const Tensor tensor = Tensor::on_host({shape, dtype_of<T>()});
  tensor.write(values);
  return tensor;
}

TEST(SafetensorsWriter, FollowsTheFormatAndAlignsEveryTensor) {
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "file",
                    {OutgoingTensor::of("b", host_tensor<uint8_t>({7}, {1})),
                     OutgoingTensor::of("a", host_tensor<float>({1, -2}, {1, 2}))},
                    {{"k", "v"}});
  const std::string header = R"({"__metadata__":{"k":"v"},"a":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]},)"
                             R"("b":{"dtype":"U8","shape":[1],"data_offsets":[8,9]}}   )";
  EXPECT_EQ(read_file(folder.path() / "file"), "\x88\0\0\0\0\0\0\0"s + header + "\0\0\x80\x3f\0\0\0\xc0\x07"s);
}

TEST(SafetensorsWriter, LeavesTheOlderFileWhereItFails) {
  const TemporaryFolder folder;
  const std::filesystem::path file = folder.write("file", "older");
  const OutgoingTensor tensor = OutgoingTensor::of("a", host_tensor<float>({1}, {1}));
  EXPECT_ERROR(write_safetensors(file, {tensor, tensor}), "name a is taken");
  EXPECT_ERROR(write_safetensors(file, {{"a", {{32}, DType::q8_0}, tensor.fetch}}), "q8_0");
  EXPECT_ERROR(write_safetensors(file, {{"a", {{2}}, tensor.fetch}}), "declared as f32 [2]");
  EXPECT_EQ(read_file(file), "older");
}

}  // namespace
}  // namespace treadle::testing

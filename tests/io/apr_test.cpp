#include "treadle/io/apr.h"

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"

namespace treadle {
namespace {

template <class Value>
Tensor host_tensor(const std::vector<Value>& values, Shape shape) {
  Tensor tensor = Tensor::on_host({std::move(shape), dtype_of<Value>()});
  tensor.write(values);
  return tensor;
}

class AprTest : public ::testing::Test {
 protected:
  /// Written by make_apr.py, from the format's description.
  static std::string reference(const std::string& name) { return read_file(testing::fixture("io/" + name + ".apr")); }
  AprFile open(const std::string& bytes) const { return AprFile(folder.write("model.apr", bytes)); }

  testing::TemporaryFolder folder;
};

TEST_F(AprTest, WritesTheBytesThatTheFormatDescribes) {
  const std::filesystem::path path = folder.path() / "written.apr";
  write_apr(path, Json::Object{{"model_type", "linear"}, {"name", "caf\xC3\xA9"}},
            {{"layers.2", host_tensor<float>({1.5, -2, 3, 4, 5, 6}, {2, 3})},
             {"layers.10", host_tensor<double>({0.1}, {})},
             {"none", host_tensor<int32_t>({}, {0, 4})},
             {"counts", host_tensor<int64_t>({-1, int64_t{1} << 40}, {2})}});
  EXPECT_EQ(read_file(path), reference("plain"));
}

TEST_F(AprTest, ReadsThemWithOrWithoutTheFooter) {
  const std::string bytes = reference("plain");
  for (const size_t cut : {0, 4}) {
    const AprFile file = open(bytes.substr(0, bytes.size() - cut));
    EXPECT_EQ(file.metadata().at("name").string(), "caf\xC3\xA9");
    EXPECT_EQ(file.find("layers.2")->tensor().read<float>(), (std::vector<float>{1.5, -2, 3, 4, 5, 6}));
    EXPECT_EQ(file.find("layers.10")->tensor().read<double>(), std::vector{0.1});
    EXPECT_EQ(file.find("counts")->tensor().read<int64_t>()[1], int64_t{1} << 40);
    EXPECT_EQ(file.find("none")->shape, (Shape{0, 4}));
  }
}

TEST_F(AprTest, TheLengthTellsTheMeaningsOfACodeApart) {
  const AprFile file = open(reference("ambiguous"));
  ASSERT_EQ(file.tensors().size(), 8);
  for (const TensorEntry& entry : file.tensors()) EXPECT_EQ(entry.format, entry.name);
  EXPECT_ERROR(file.find("apr_q4")->tensor(), "stored as apr_q4");
}

TEST_F(AprTest, AnyChangedByteIsNoticed) {
  const std::string bytes = reference("plain");
  for (size_t at = 0; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 0x41;
    EXPECT_ERROR(open(changed), "model.apr") << at;
  }
  EXPECT_ERROR(open(bytes.substr(0, 100)), "cut short");
  EXPECT_ERROR(open(bytes.substr(0, bytes.size() - 1)), "checksum", "cut short");
  EXPECT_ERROR(open(bytes + "xy"), "2 bytes follow");
}

TEST_F(AprTest, OtherContainersAreRefusedByName) {
  const std::string rest(80, '\0');
  EXPECT_ERROR(open("APRN" + rest), "APRN", "version 1");
  EXPECT_ERROR(open("APR2" + rest), "older APR2");
  EXPECT_ERROR(open(std::string("APR\0\1", 5) + rest), "version 1.0");
  EXPECT_ERROR(open("GGUF" + rest), "no .apr container");
  EXPECT_ERROR(open(reference("compressed")), "LZ4");
}

TEST_F(AprTest, ARefusedTensorLeavesTheOldFile) {
  const std::filesystem::path path = folder.write("kept.apr", "old");
  EXPECT_ERROR(write_apr(path, Json::Object{}, {{"mask", host_tensor<uint8_t>({1}, {1})}}), "mask", "u8");
  EXPECT_ERROR(write_apr(path, Json::Object{}, {{std::string(257, 'x'), host_tensor<float>({1}, {1})}}), "256 bytes");
  EXPECT_EQ(read_file(path), "old");
}

}  // namespace
}  // namespace treadle

#include "treadle/io/apr.h"

#include "io/file_bytes.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"

namespace treadle {
namespace {

using namespace testing::file_bytes;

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

  Tensor values_of(uint8_t code, const std::vector<uint64_t>& shape, const std::string& data) const {
    const AprFile file = open(apr(apr_entry("t", code, shape, data.size()), data));
    return file.values(file.tensors().at(0));
  }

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

/// A block of APR-Q4 with the scale 2. Its codes are 0, 0, 1, 1, ... 15, 15, but for a second one of 9.
std::string q4_block() {
  std::string block = u16(0x4000);
  for (int i = 0; i < 16; ++i) block += static_cast<char>(i == 0 ? 0x90 : i * 0x11);
  return block;
}

TEST_F(AprTest, AprQ4RunsOnAcrossRowsThatAreNoWholeBlocks) {
  std::vector<float> expected;
  for (int i = 0; i < 35; ++i) expected.push_back(static_cast<float>(2 * ((i % 32 == 1 ? 9 : i % 32 / 2) - 8)));
  for (const uint8_t code : {8, 128})
    EXPECT_EQ(values_of(code, {5, 7}, q4_block() + q4_block()).read<float>(), expected);
  expected.resize(32);
  EXPECT_EQ(values_of(128, {32}, q4_block()).read<float>(), expected);
}

TEST_F(AprTest, AprQ4OfWholeRowsIsQ40AndIsWrittenBackAsItWas) {
  std::string q4_0 = u16(0x4000);  // it has the codes i and i + 16 in one byte
  for (int i = 0; i < 16; ++i) q4_0 += static_cast<char>((i == 1 ? 9 : i / 2) | (8 + i / 2) << 4);
  const Tensor matrix = values_of(128, {2, 32}, q4_block() + q4_block());
  ASSERT_EQ(matrix.dtype(), DType::q4_0);
  EXPECT_EQ(std::string(reinterpret_cast<const char*>(matrix.host_data()), 36), q4_0 + q4_0);

  AtomicFile file(folder.path() / "written.apr");
  EXPECT_EQ(write_apr(file, Json::Object{}, {OutgoingTensor::of("t", matrix)}), 4 * 64 + 4);
  file.commit();
  const std::string body = apr_header(1, 2, 128, 192, 0x0420) + padded("{}") +
                           padded(apr_entry("t", 128, {2, 32}, 36)) + padded(q4_block() + q4_block());
  EXPECT_EQ(read_file(folder.path() / "written.apr"), body + crc(body));
}

TEST_F(AprTest, AprQ8HasOneScale) {
  for (const uint8_t code : {9, 129}) {
    EXPECT_EQ(values_of(code, {3}, raw(0.5F) + "\x7F\x80\2").read<float>(), (std::vector<float>{63.5, -64, 1}));
  }
  EXPECT_EQ(values_of(9, {0, 3}, "").shape(), (Shape{0, 3}));
}

TEST_F(AprTest, Q4KMayPadEachRowToABlock) {
  const auto row = [](char code) {  // a scale of 1 for each group, and no minimum
    return u16(0x3C00) + u16(0) + std::string(4, 1) + std::string(4, 0) + std::string(4, 1) + std::string(128, code);
  };
  EXPECT_EQ(values_of(12, {2, 3}, row(0x11) + row(0x55)).read<float>(), (std::vector<float>{1, 1, 1, 5, 5, 5}));
  EXPECT_ERROR(values_of(12, {2, 3}, row(0x11)), "144 bytes, which do not suit the shape [2, 3] and the dtype 12");
  EXPECT_ERROR(values_of(12, {1, 3}, row(0x11) + "x"), "145 bytes");
}

TEST_F(AprTest, ABadIndexIsNamed) {
  for (const uint8_t code : {0, 9, 128, 129}) EXPECT_ERROR(values_of(code, {2}, "12345"), "do not suit") << int{code};
  EXPECT_ERROR(values_of(0, {1}, "12345"), "do not suit");
  EXPECT_ERROR(values_of(77, {1}, "1234"), "tensor t has the unknown dtype 77");
  EXPECT_ERROR(open(apr(apr_entry("t", 0, {1}, 4, 32), std::string(36, 0))), "tensor t is not aligned");
  EXPECT_ERROR(open(apr(R"([{"name": "t"}])", "")), "an index in JSON");
  EXPECT_ERROR(open(apr(apr_entry("t", 0, {1}, 4), "1234", "[]")), "must be an object");
  const std::string entry = apr_entry("t", 0, {0}, 0);
  EXPECT_EQ(open(apr_header(1, 2, 66, 66 + entry.size()) + "{}" + entry).tensors().size(), 1);
  EXPECT_ERROR(open(apr_header(1, 2, 66, 65 + entry.size()) + "{}" + entry), "the index runs into the data");
}

TEST_F(AprTest, OnlyAFullCheckReadsTheFooter) {
  std::string bytes = reference("plain");
  bytes.back() ^= 1;
  EXPECT_ERROR(open(bytes), "the contents do not match their checksum");
  EXPECT_EQ(AprFile(folder.path() / "model.apr", AprFile::Verify::header).tensors().size(), 4);
}

TEST_F(AprTest, EachTensorToWriteNeedsValuesAndANameOfItsOwn) {
  EXPECT_ERROR(write_apr(folder.path() / "a.apr", Json::Object{}, {{"t", Tensor()}}), "tensor t is undefined");
  AtomicFile file(folder.path() / "a.apr");
  const OutgoingTensor tensor = OutgoingTensor::of("t", host_tensor<float>({1}, {1}));
  EXPECT_ERROR(write_apr(file, Json::Object{}, {tensor, tensor}), "the name t is taken");
}

}  // namespace
}  // namespace treadle

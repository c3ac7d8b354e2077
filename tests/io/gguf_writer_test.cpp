#include "treadle/io/gguf_writer.h"

#include "io/file_bytes.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/io/gguf.h"

namespace treadle::testing {
namespace {

using namespace file_bytes;

// GGUF's numbers for the types of values.
const std::string as_u8 = u32(0);
const std::string as_u32 = u32(4);
const std::string as_i32 = u32(5);
const std::string as_f32 = u32(6);
const std::string as_bool = u32(7);
const std::string as_text = u32(8);
const std::string as_list = u32(9);

std::string encoding_of(std::string_view key, const Json& value) {
  GgufMetadata metadata;
  metadata.set(key, value);
  return metadata.encoded().at(0).second;
}

OutgoingTensor zeros(const std::string& name, const Shape& shape, DType dtype = DType::f32) {
  return OutgoingTensor::of(name, Tensor::on_host({shape, dtype}));
}

class GgufWriter : public ::testing::Test {
 protected:
  std::string written(const GgufMetadata& metadata, const std::vector<OutgoingTensor>& tensors) const {
    AtomicFile file(folder.path() / "a.gguf");
    const int64_t size = write_gguf(file, metadata, tensors);
    file.commit();
    std::string bytes = read_file(folder.path() / "a.gguf");
    EXPECT_EQ(size, std::ssize(bytes));
    return bytes;
  }

  TemporaryFolder folder;
};

TEST_F(GgufWriter, GivesEachValueTheTypeThatLlamaCppExpects) {
  EXPECT_EQ(encoding_of("k", true), as_bool + "\1");
  EXPECT_EQ(encoding_of("k", int64_t{UINT32_MAX}), as_u32 + u32(UINT32_MAX));
  EXPECT_EQ(encoding_of("k", 0.5), as_f32 + raw(0.5F));
  EXPECT_EQ(encoding_of("k", "ab"), as_text + counted("ab"));
  EXPECT_EQ(encoding_of("k", Json::Array{-1, 2}), as_list + as_i32 + u64(2) + raw(-1) + raw(2));
  EXPECT_EQ(encoding_of("k", Json::Array{}), as_list + as_text + u64(0));
  EXPECT_EQ(encoding_of("k.precompiled_charsmap", Json::Array{255, 1}), as_list + as_u8 + u64(2) + "\xFF\1");
  EXPECT_ERROR(encoding_of("k", int64_t{1} << 32), "k is 4294967296");
  EXPECT_ERROR(encoding_of("k", -1), "k is -1");
}

TEST_F(GgufWriter, WritesTheBytesThatTheFormatDescribes) {
  GgufMetadata metadata;
  for (const char* key : {"a", "gone.x", "b", "gone.y"}) metadata.set(key, 1);
  metadata.set("a", 2);
  metadata.erase_starting_with("gone.");
  const OutgoingTensor matrix = zeros("m", {3, 1});
  matrix.fetch().write(std::vector<float>{1, 2, 3});

  std::string expected = "GGUF" + u32(3) + u64(3) + u64(2) + counted("a") + as_u32 + u32(2) + counted("b") + as_u32 +
                         u32(1) + gguf_tensor("m", {1, 3}, 0, 0) + gguf_tensor("q", {32, 1, 1, 1}, 8, 32) +
                         gguf_tensor("s", {}, 1, 96);
  expected.append(-expected.size() % 32, '\0');
  expected += raw(1.0F) + raw(2.0F) + raw(3.0F) + std::string(20 + 64 + 32, '\0');
  EXPECT_EQ(written(metadata, {matrix, zeros("q", {1, 1, 1, 32}, DType::q8_0), zeros("s", {}, DType::f16)}), expected);
}

TEST_F(GgufWriter, KeepsAFilesTypesButNotHowItWasSplit) {
  const std::filesystem::path whole = fixture("io/whole.gguf");
  const GgufMetadata copy = GgufMetadata::of_header(GgufMetadata::of_file(whole).header(), "copy");
  EXPECT_EQ(copy.decoded("copy").dump(), GgufFile(whole).metadata().dump());
  EXPECT_NE(copy.header().find(counted("int16") + u32(3) + u16(32768)), std::string::npos);

  const std::string one = as_u32 + u32(1);
  const std::string keys = counted("split.no") + one + counted("general.alignment") + one + counted("k") + one;
  EXPECT_EQ(GgufMetadata::of_header(gguf(0, 3, keys), "part").decoded("part").dump(), R"({"k":1})");
}

TEST_F(GgufWriter, RefusesWhatTheFormatCannotHold) {
  EXPECT_ERROR(written({}, {zeros("t", {1}), zeros("t", {1})}), "the name t is taken");
  EXPECT_ERROR(written({}, {zeros("t", {1, 1, 1, 1, 1})}), "Tensor t is f32 [1, 1, 1, 1, 1]");
  EXPECT_ERROR(written({}, {zeros("t", {1}, DType::c64)}), "Tensor t is c64");
  EXPECT_ERROR(written({}, {{.name = "t", .spec = {{16}, DType::q8_0}}}), "q8_0 [16], which GGUF cannot hold");
  OutgoingTensor other = zeros("t", {2});
  other.spec.shape = {3};
  EXPECT_ERROR(written({}, {other}), "declared as f32 [3], but is f32 [2]");
}

}  // namespace
}  // namespace treadle::testing

#include <algorithm>
#include <cstring>
#include <random>

#include "io/file_bytes.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"
#include "treadle/base/error.h"
#include "treadle/io/gguf.h"
#include "treadle/io/npy.h"
#include "treadle/io/safetensors.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using namespace testing::file_bytes;
using testing::repeated;
using Strings = std::vector<std::string>;

constexpr uint64_t huge = uint64_t{1} << 60;

fs::path fixture(const std::string& name) { return testing::fixture("io/" + name); }

/// "name format [shape] bytes" for each tensor, sorted.
Strings describe(const TensorFile& file) {
  Strings lines;
  for (const TensorEntry& entry : file.tensors()) {
    lines.push_back(entry.name + " " + entry.format + " " + to_string(entry.shape) + " " + std::to_string(entry.bytes));
  }
  std::ranges::sort(lines);
  return lines;
}

std::vector<float> values_of(const Tensor& tensor) {
  std::vector<float> values(tensor.count());
  quant::decode(tensor.dtype(), tensor.host_data(), values);
  return values;
}

struct BadFile {
  std::string bytes;
  std::string message;
};

class WeightFiles : public ::testing::Test {
 protected:
  fs::path copy(const std::string& name, const std::string& as = "") {
    return folder.write(as.empty() ? name : as, read_file(fixture(name)));
  }

  testing::TemporaryFolder folder;
};

TEST_F(WeightFiles, GgufMetadataHasEveryType) {
  const Json expected = Json::parse(R"({"general.architecture": "llama", "uint8": 255, "uint16": 65535,
      "uint32": 4294967295, "uint64": 18446744073709551615, "int8": -128, "int16": -32768, "int32": -2147483648,
      "int64": -9223372036854775808, "float32": 0.25, "float64": 0.1, "bool": true, "strings": ["a", "", "é"],
      "nested": [[1, 2], [3]]})",
                                    "expected");
  EXPECT_EQ(GgufFile(fixture("whole.gguf")).metadata().dump(), expected.dump());
}

TEST_F(WeightFiles, GgufReadsAlikeWholeAndFromAnyPart) {
  for (const char* name : {"whole.gguf", "split-00001-of-00002.gguf", "split-00002-of-00002.gguf"}) {
    const GgufFile file(fixture(name));
    EXPECT_EQ(describe(file), (Strings{"blocks q8_0 [3, 64] 204", "foreign q8_k [2, 256] 584", "half f16 [5] 10",
                                       "matrix f32 [2, 3] 24"}));
    EXPECT_EQ(file.metadata().at("general.architecture").string(), "llama");
    EXPECT_EQ(values_of(file.find("half")->tensor()), (std::vector<float>{0, 1, 2, 3, 4}));
    EXPECT_EQ(values_of(file.find("blocks")->tensor()), std::vector<float>(192, 127));
    EXPECT_EQ(file.find("absent"), nullptr);
    EXPECT_ERROR(file.find("foreign")->tensor(), ".gguf", "foreign", "q8_k");
  }
}

TEST_F(WeightFiles, TensorOutlivesItsFile) {
  const Tensor tensor = GgufFile(fixture("whole.gguf")).find("matrix")->tensor();
  EXPECT_EQ(tensor.read<float>(), (std::vector<float>{0, 1, 2, 3, 4, 5}));
}

TEST_F(WeightFiles, GgufVersion2WithItsOwnAlignmentAndAnUnknownType) {
  std::string bytes = gguf(2, 1,
                           counted("general.alignment") + u32(4) + u32(256) + gguf_tensor("new", {7}, 999, 0) +
                               gguf_tensor("one", {1}, 0, 256),
                           2);
  bytes.resize(512);
  const GgufFile file(folder.write("a.gguf", bytes + raw(1.5F)));
  EXPECT_EQ(describe(file), (Strings{"new type 999 [7] 256", "one f32 [1] 4"}));
  EXPECT_EQ(file.find("one")->tensor().read<float>(), std::vector{1.5F});
}

TEST_F(WeightFiles, BadGgufIsNamed) {
  const std::string whole = read_file(fixture("whole.gguf"));
  const std::string array = counted("list") + u32(9);
  const BadFile cases[] = {
      {whole.substr(0, whole.size() - 40), "tensor foreign ends at byte"},
      {whole.substr(0, 100), "cut short"},
      {read_file(fixture("big_endian.gguf")), "big-endian"},
      {read_file(fixture("whole.safetensors")), "not a GGUF file"},
      {"tjgg" + whole.substr(4), "GGML format"},
      {gguf(0, 0, "", 1), "version 1"},
      {gguf(0, 0, "", 4), "version 4"},
      {gguf(huge, 0, ""), "1152921504606846976 tensors"},
      {gguf(0, huge, ""), "1152921504606846976 metadata keys"},
      {gguf(0, 1, u64(huge)), "1152921504606846976 bytes in a name"},
      {gguf(0, 1, counted("text") + u32(8) + u64(~0ULL)), "key text claims"},
      {gguf(0, 1, array + u32(0) + u64(huge)), "key list has a count of 1152921504606846976"},
      {gguf(0, 1, array + u32(0) + u64(4'000'000)), "cut short"},
      {gguf(0, 1, array + repeated(u32(9) + u64(1), 10'000)), "nests arrays deeper"},
      {gguf(0, 1, counted("odd") + u32(13)), "unknown value type 13"},
      {gguf(0, 2, repeated(counted("same") + u32(4) + u32(1), 2)), "key same appears twice"},
      {gguf(0, 1, counted("general.alignment") + u32(4) + u32(0)), "general.alignment is 0"},
      {gguf(0, 1, counted("general.alignment") + u32(4) + u32(24)), "power of two"},
      {gguf(1, 0, gguf_tensor("t", {1ULL << 32, 1ULL << 32}, 0, 0)), "t has the impossible shape"},
      {gguf(1, 0, gguf_tensor("t", {~0ULL}, 0, 0)), "t has the impossible shape"},
      {gguf(1, 0, gguf_tensor("t", {1, 1, 1, 1, 1}, 0, 0)), "5 dimensions"},
      {gguf(1, 0, gguf_tensor("t", {896}, 12, 0)), "rows of 896, but q4_k"},
      {gguf(1, 0, gguf_tensor("t", {1}, 0, 4)), "offset 4"},
      {gguf(1, 0, gguf_tensor("t", {1}, 0, -32ULL)), "impossible"},
      {gguf(2, 0, gguf_tensor("t", {1}, 0, 0) + gguf_tensor("t", {1}, 0, 32)), "tensor t appears twice"},
      {gguf(2, 0, gguf_tensor("t", {9}, 0, 0) + gguf_tensor("u\x1b", {1}, 0, 32)), "t and u? overlap"},
  };
  for (const auto& [bytes, message] : cases)
    EXPECT_ERROR(GgufFile(folder.write("bad.gguf", bytes)), "bad.gguf", message);
}

TEST_F(WeightFiles, BrokenSplitGgufIsNamed) {
  const std::string first = "split-00001-of-00002.gguf";
  const std::string second = "split-00002-of-00002.gguf";
  EXPECT_ERROR(GgufFile(copy(first, "a/" + first)), second, "missing");
  EXPECT_ERROR(GgufFile(copy(second, "b/" + second)), first, "missing");
  EXPECT_ERROR(GgufFile(copy(first, "renamed.gguf")), "renamed.gguf", "one of 2 parts");
  copy(first, "a/" + second);
  EXPECT_ERROR(GgufFile(folder.path() / "a" / first), second, "split.no");
  folder.write("a/" + second,
               gguf(0, 2, counted("split.no") + u32(4) + u32(1) + counted("split.count") + u32(4) + u32(2)));
  EXPECT_ERROR(GgufFile(folder.path() / "a" / first), "declares 4 tensors", "hold 2");
}

TEST_F(WeightFiles, SafetensorsReadAlikeWholeAndSharded) {
  const fs::path alone = copy("whole.safetensors").parent_path();
  for (const fs::path& path : {fixture("whole.safetensors"), fixture("model.safetensors.index.json"),
                               fixture("model-00002-of-00002.safetensors"), fixture(""), alone}) {
    const SafetensorsFile file(path);
    EXPECT_EQ(describe(file), (Strings{"half bf16 [5] 10", "mask bool [1, 3] 3", "matrix f32 [2, 3] 24",
                                       "nothing f32 [0, 4] 0", "steps i64 [] 8"}));
    EXPECT_EQ(values_of(file.find("half")->tensor()), (std::vector<float>{0, 1, 2, 3, 4}));
    EXPECT_EQ(values_of(file.find("matrix")->tensor()), (std::vector<float>{0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(file.find("steps")->tensor().read<int64_t>(), std::vector<int64_t>{7});
  }
}

TEST_F(WeightFiles, BadSafetensorsAreNamed) {
  const std::string whole = read_file(fixture("whole.safetensors"));
  const std::string first = member("t", "[1]", "[0,4]") + ",";
  const BadFile cases[] = {
      {whole.substr(0, whole.size() - 1), "tensor mask ends at byte"},
      {whole.substr(0, 50), "the header ends at byte"},
      {"abc", "cut short"},
      {u64(huge) + "{}", "1152921504606846976"},
      {read_file(fixture("whole.gguf")), "is a GGUF file"},
      {counted("{\"a\":"), "not valid JSON"},
      {counted("[]"), "must be an object"},
      {safetensors("\"t\":" + std::string(10'000, '[')), "nests deeper"},

      {safetensors(R"("t":{})"), "tensor t has no shape"},
      {safetensors(first + member("t", "[1]", "[4,8]")), "names t twice"},
      {safetensors(first + member("\\u0074", "[1]", "[4,8]")), "twice"},
      {safetensors(first + member("u", "[1]", "[2,6]")), "t and u overlap"},
      {safetensors(member("t", "[4294967296,4294967296]", "[0,0]")), "impossible shape"},
      {safetensors(member("t", "[-1]", "[0,4]")), "impossible shape"},
      {safetensors(member("t", "[\"1\"]", "[0,4]")), "shape must be an integer"},
      {safetensors(member("t", "[2]", "[0,4]")), "takes 8 bytes"},
      {safetensors(member("t", "[1]", "[4,0]")), "impossible data_offsets"},
      {safetensors(member("t", "[1]", "[9223372036854775803,9223372036854775807]")), "impossible"},
      {safetensors(member("t", "[32]", "[0,1]", "Q4_0")), "dtype q4_0"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_ERROR(SafetensorsFile(folder.write("bad.safetensors", bytes)), "bad.safetensors", message);
  }
}

TEST_F(WeightFiles, BrokenShardsAreNamed) {
  EXPECT_ERROR(SafetensorsFile(folder.write("old/pytorch_model.bin", "").parent_path()), "pytorch_model.bin");
  const fs::path shard = copy("model-00001-of-00002.safetensors");
  EXPECT_ERROR(SafetensorsFile(shard), "index model.safetensors.index.json is missing");
  EXPECT_ERROR(SafetensorsFile(folder.path()), "index model.safetensors.index.json is missing");
  EXPECT_ERROR(SafetensorsFile(copy("model.safetensors.index.json")), "model-00002-of-00002.safetensors", "missing");
  copy("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors");
  EXPECT_ERROR(SafetensorsFile(shard), "appears twice", "model-00001", "model-00002");

  const auto index = [&](const std::string& name) {
    return folder.write("model.safetensors.index.json", "\xEF\xBB\xBF{\"weight_map\":\r\n{\"t\": \"" + name + "\"}}");
  };
  EXPECT_ERROR(SafetensorsFile(index(shard.filename())), "tensor t", "does not hold it");
  for (const std::string name : {"../a.safetensors", "old/../../a.safetensors", shard.c_str(), "", "a\\u0000b"}) {
    EXPECT_ERROR(SafetensorsFile(index(name)), "not a file inside the model's folder");
  }
  EXPECT_ERROR(SafetensorsFile(folder.write("model.safetensors.index.json", "{}")), "weight_map");
}

TEST_F(WeightFiles, WhatIsSavedByMistakeIsNamed) {
  const BadFile cases[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:5af5\nsize 269060552\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html></html>", "web page"},
      {"PK\3\4" + std::string(40, '\0'), "zip archive"},
  };
  for (const auto& [bytes, message] : cases) {
    EXPECT_ERROR(GgufFile(folder.write("a.gguf", bytes)), "a.gguf", message);
    EXPECT_ERROR(SafetensorsFile(folder.write("a.safetensors", bytes)), "a.safetensors", message);
  }
  EXPECT_ERROR(GgufFile(folder.path() / "absent.gguf"), "absent.gguf", "No such file");
  EXPECT_ERROR(GgufFile(folder.path()), "not a regular file");
}

/// Damaged copies of a file give an Error that names the file, or else tensors that lie within it.
template <class File>
void check_damage(const std::string& name, size_t padding) {
  const std::string whole = read_file(fixture(name));
  const testing::TemporaryFolder folder;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 400; ++round) {
    std::string bytes = whole;
    const bool cut = round % 4 == 0;
    if (cut) bytes.resize(random() % (whole.size() - padding));
    for (int i = 0; i < round % 4; ++i)
      bytes[random() % bytes.size()] =
          "\0\x01\x7f\xff"
          "09,["[random() % 8];
    try {
      const File file(folder.write(std::to_string(round) + name, bytes));
      EXPECT_FALSE(cut) << bytes.size();
      for (const TensorEntry& entry : file.tensors()) {
        if (!entry.data.defined()) continue;
        EXPECT_EQ(entry.data.bytes(), entry.bytes);
        EXPECT_LE(entry.data.storage()->offset + entry.bytes, bytes.size());
      }
    } catch (const Error& error) {
      EXPECT_NE(std::strstr(error.what(), name.c_str()), nullptr) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 400);
}

TEST_F(WeightFiles, DamagedGgufIsRefusedOrSound) { check_damage<GgufFile>("whole.gguf", 32); }

TEST_F(WeightFiles, DamagedSafetensorsAreRefusedOrSound) { check_damage<SafetensorsFile>("whole.safetensors", 0); }

TEST_F(WeightFiles, NpyEqualsNumpy) {
  for (const auto& [name, shape] : {std::pair{"matrix.npy", Shape{2, 3}}, std::pair{"vector.npy", Shape{6}}}) {
    NpyWriter writer(folder.path() / name, shape);
    writer.write(std::vector<float>{0, 1, 2});
    writer.write(std::vector<float>{3, 4, 5});
    writer.commit();
    EXPECT_EQ(read_file(folder.path() / name), read_file(fixture(name)));
  }
}

TEST_F(WeightFiles, UnfinishedNpyLeavesTheEarlierFile) {
  const fs::path path = folder.write("logits.npy", "earlier");
  NpyWriter writer(path, {2, 2});
  writer.write(std::vector<float>(3));
  EXPECT_ERROR(writer.write(std::vector<float>(2)), "do not fit");
  EXPECT_ERROR(writer.commit(), "3 of 4");
  EXPECT_EQ(read_file(path), "earlier");
}

}  // namespace
}  // namespace treadle

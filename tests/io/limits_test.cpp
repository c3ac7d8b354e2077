// The stated limits of each kind of file, at them and one past them. Where a file at the limit would be large, a header
// claims that size, and the error must be the one for a file that is cut short.
#include "io/file_bytes.h"
#include "support/errors.h"
#include "support/files.h"
#include "support/text.h"
#include "treadle/io/apr.h"
#include "treadle/io/gguf.h"
#include "treadle/io/npy.h"
#include "treadle/io/safetensors.h"
#include "treadle/io/table.h"
#include "treadle/io/table/splitter.h"

namespace treadle::testing {
namespace {

using namespace file_bytes;

class FileLimits : public ::testing::Test {
 protected:
  std::filesystem::path save(const std::string& bytes) const { return folder.write("file", bytes); }

  TemporaryFolder folder;
};

TEST_F(FileLimits, GgufCounts) {
  EXPECT_ERROR(GgufFile(save(gguf(65'536, 0, ""))), "cut short");
  EXPECT_ERROR(GgufFile(save(gguf(65'537, 0, ""))), "65537 tensors, past the limit of 65536");
  EXPECT_ERROR(GgufFile(save(gguf(0, 65'536, ""))), "appears twice");
  EXPECT_ERROR(GgufFile(save(gguf(0, 65'537, ""))), "65537 metadata keys, past the limit of 65536");
  const auto named = [&](size_t bytes) {
    return GgufFile(save(gguf(1, 0, gguf_tensor(std::string(bytes, 'n'), {1, 2, 3, 4}, 0, 0))));
  };
  EXPECT_EQ(named(65'535).tensors().at(0).shape, (Shape{4, 3, 2, 1}));
  EXPECT_ERROR(named(65'536), "65536 bytes in a name");
}

TEST_F(FileLimits, GgufHeaderAndArrays) {
  const std::string key = counted("k") + u32(8);
  const uint64_t room = (128 << 20) - 24 - key.size() - 8;
  EXPECT_ERROR(GgufFile(save(gguf(0, 1, key + u64(room)))), "cut short");
  EXPECT_ERROR(GgufFile(save(gguf(0, 1, key + u64(room + 1)))), "a whole header may have 128.0 MiB");

  const std::string first = counted("a") + u32(9) + u32(0) + u64(4) + "1234" + counted("b") + u32(9) + u32(0);
  EXPECT_ERROR(GgufFile(save(gguf(0, 2, first + u64(4'194'300)))), "cut short");
  EXPECT_ERROR(GgufFile(save(gguf(0, 2, first + u64(4'194'301)))), "4194301 array values, past the limit");

  const auto nested = [&](size_t depth) {
    return GgufFile(save(gguf(0, 1, counted("k") + u32(9) + repeated(u32(9) + u64(1), depth - 1) + u32(0) + u64(0))));
  };
  EXPECT_EQ(nested(8).metadata().at("k").dump(), nested_lists(8));
  EXPECT_ERROR(nested(9), "deeper than 8");
}

TEST_F(FileLimits, Safetensors) {
  EXPECT_ERROR(SafetensorsFile(save(u64(64 << 20) + "{}")), "cut short");
  EXPECT_ERROR(SafetensorsFile(save(u64((64 << 20) + 1) + "{}")), "past the limit of 64.0 MiB");
  const auto beside = [&](const std::string& metadata) {
    return SafetensorsFile(save(safetensors(R"("__metadata__":)" + metadata))).tensors().size();
  };
  EXPECT_EQ(beside("[0" + repeated(",0", 1'048'573) + "]"), 0);
  EXPECT_ERROR(beside("[0" + repeated(",0", 1'048'574) + "]"), "more than 1,048,576 JSON values");
  EXPECT_EQ(beside(nested_lists(127)), 0);
  EXPECT_ERROR(beside(nested_lists(128)), "deeper than 128");
  const auto of_rank = [&](size_t rank) {
    return SafetensorsFile(save(safetensors(member("t", "[1" + repeated(",1", rank - 1) + "]", "[0,4]"))));
  };
  EXPECT_EQ(of_rank(16).tensors().at(0).shape, Shape(16, 1));
  EXPECT_ERROR(of_rank(17), "shape has 17 entries");

  const std::filesystem::path index = folder.write("model.safetensors.index.json", "?");
  std::filesystem::resize_file(index, 64 << 20);
  EXPECT_ERROR(SafetensorsFile(index), "not valid JSON");
  std::filesystem::resize_file(index, (64 << 20) + 1);
  EXPECT_ERROR(SafetensorsFile(index), "larger than the 64.0 MiB");
}

TEST_F(FileLimits, Apr) {
  EXPECT_ERROR(AprFile(save(apr_header(0, 128 << 20, 64, 64))), "cut short");
  EXPECT_ERROR(AprFile(save(apr_header(0, (128 << 20) + 1, 64, 64))), "past the limit of 128.0 MiB");
  EXPECT_ERROR(AprFile(save(apr_header(1'048'576, 0, 64, 64))), "cut short");
  EXPECT_ERROR(AprFile(save(apr_header(1'048'577, 0, 64, 64))), "past the limit of 1,048,576");
  const auto with = [&](size_t name, size_t rank, const std::string& metadata = "{}") {
    return AprFile(save(
        file_bytes::apr(apr_entry(std::string(name, 'n'), 0, std::vector<uint64_t>(rank, 1), 4), "1234", metadata)));
  };
  EXPECT_EQ(with(256, 8, R"({"k":)" + nested_lists(127) + "}").tensors().at(0).shape, Shape(8, 1));
  EXPECT_ERROR(with(257, 8), "more than 256 bytes");
  EXPECT_ERROR(with(256, 9), "more than 8 dimensions");
  EXPECT_ERROR(with(1, 1, R"({"k":)" + nested_lists(128) + "}"), "deeper than 128");
  EXPECT_ERROR(with(1, 1, "[" + repeated("0,", 4'194'305)), "more than 4,194,304 JSON values");
}

TEST_F(FileLimits, NoAprFileIsWrittenThatCouldNotBeRead) {
  const std::filesystem::path path = folder.path() / "a.apr";
  const auto write = [&](size_t name, size_t rank, size_t depth) {
    write_apr(path, Json::Object{{"k", Json::parse(nested_lists(depth - 1), "k")}},
              {{std::string(name, 'n'), Tensor::on_host({Shape(rank, 0), DType::f32})}});
  };
  write(256, 8, 128);
  EXPECT_ERROR(write(257, 8, 128), "256 bytes");
  EXPECT_ERROR(write(256, 9, 128), "8 dimensions");
  EXPECT_ERROR(write(256, 8, 129), "deeper than 128");
  EXPECT_EQ(AprFile(path).tensors().at(0).name.size(), 256);
}

TEST_F(FileLimits, NumPy) {
  const auto read = [&](size_t rank, size_t header_bytes) {
    std::string header = "{'descr':'u1','fortran_order':False,'shape':(" + repeated("1,", rank) + ")}";
    header.resize(header_bytes, ' ');
    return read_npy(save(std::string("\x93NUMPY\2\0", 8) + u32(header_bytes) + header + "x"));
  };
  write_npy(folder.path() / "a.npy", read(32, 65'536));
  EXPECT_EQ(read_npy(folder.path() / "a.npy").shape(), Shape(32, 1));
  EXPECT_ERROR(read(33, 65'536), "more than 32 dimensions");
  EXPECT_ERROR(read(32, 65'537), "claims 65537 bytes, but may have 65536");
  EXPECT_ERROR(NpyWriter(folder.path() / "a.npy", Shape(33, 1)), "at most 32 dimensions");
}

TEST_F(FileLimits, ColumnsOfText) {
  const auto wide = [&](size_t fields) {
    return read_table(save("a,b" + std::string(fields - 2, ',') + "\n" + repeated("x,y\n", 2000)), {.delimiter = ','});
  };
  EXPECT_EQ(wide(1'048'576).columns(), 2);
  EXPECT_ERROR(wide(1'048'577), "line 1: the row has more than 1,048,576 fields");
}

TEST_F(FileLimits, CellsCountInAllThreadsTogether) {
  const auto split = [](size_t most, int threads) {
    io::Grid grid = {.source = "a.csv",
                     .delimiter = ',',
                     .max_cells = most,
                     .text = repeated(std::string(1100, 'x') + ",y\n", 2000)};
    io::split_text(grid, 0, threads);
    return grid.rows.size();
  };
  for (const int threads : {1, 2}) {
    EXPECT_EQ(split(4000, threads), 2000);
    EXPECT_ERROR(split(3999, threads), "a.csv has more than 3,999 cells");
  }
  EXPECT_EQ(io::Grid().max_cells, 1 << 29);
}

TEST_F(FileLimits, Workbooks) {
  const auto sheet = [](const std::string& column) {
    return R"(<sheetData><row><c r=")" + column + R"(1" t="s"><v>0</v></c></row></sheetData>)";
  };
  const auto read = [&](const std::string& bytes) { return read_table(save(bytes)).names().at(0); };
  EXPECT_EQ(read(zip(workbook(sheet("XFD")))), "name");
  EXPECT_ERROR(read(zip(workbook(sheet("XFE")))), "column 16385", "at most 16,384 columns");
  EXPECT_EQ(read(zip(workbook(sheet("A"), repeated(R"(<sheet state="hidden"/>)", 4095)))), "name");
  EXPECT_ERROR(read(zip(workbook(sheet("A"), repeated(R"(<sheet state="hidden"/>)", 4096)))), "more than 4,096 sheets");
  EXPECT_EQ(read(zip(workbook(repeated("<a>", 200'000) + repeated("</a>", 200'000) + sheet("A")))), "name");

  std::string bytes = zip(workbook(sheet("A")));
  const size_t unpacked_size = bytes.find("PK\1\2") + 24;
  EXPECT_ERROR(read(bytes.replace(unpacked_size, 4, u32(1 << 30))), "damaged");
  EXPECT_ERROR(read(bytes.replace(unpacked_size, 4, u32((1 << 30) + 1))), "past the limit of 1.0 GiB");
}

}  // namespace
}  // namespace treadle::testing

#include "treadle/io/npy.h"

#include <gtest/gtest.h>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/ops/numerics.h"

namespace treadle::testing {
namespace {

class NpyFiles : public ::testing::Test {
 protected:
  static std::filesystem::path saved(const std::string& stem) { return fixture("numerics/" + stem + ".npy"); }

  /// What make.py saved.
  void expect_counting(const std::string& stem, DType dtype) {
    const Tensor x = read_npy(saved(stem)).to(*backend);
    const Tensor counting = arange(24, *backend).reshape({2, 3, 4});
    ASSERT_EQ(to_string(x), std::string(name(dtype)) + " [2, 3, 4]");
    const Tensor expected = is_complex(dtype) ? make_complex(counting, -counting) : cast(counting, dtype);
    EXPECT_EQ(item(all(equal(x, expected), over_all())), 1) << stem;
  }

  Tensor read_with(const std::string& header, const std::string& values) {
    const std::string start = std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0';
    return read_npy(folder.write("made.npy", start + header + values));
  }

  std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "written.npy";
};

TEST_F(NpyFiles, EveryDtypeIsReadAndWrittenAsNumPyDoes) {
  for (const char* stem : {"f64", "f32", "f16", "bf16", "i64", "i32", "i16", "i8", "u8", "bool", "c64", "c128"}) {
    expect_counting(stem, find_dtype(stem).value());
    write_npy(path, read_npy(saved(stem)));
    EXPECT_EQ(read_file(path), read_file(saved(stem))) << stem;
  }
}

TEST_F(NpyFiles, OtherOrdersAndVersionsGiveTheSameValues) {
  expect_counting("fortran_big_endian", DType::c64);
  expect_counting("version2", DType::i16);
  expect_counting("version3", DType::i16);
  EXPECT_EQ(read_with("{\"shape\":(1L,2L),'fortran_order':True,'descr':'u1'}", "ab").read<uint8_t>(),
            (std::vector<uint8_t>{'a', 'b'}));
  EXPECT_EQ(item(equal(read_with("{'descr':'|b1','fortran_order':False,'shape':()}", "\7").to(*backend), 1)), 1);
}

TEST_F(NpyFiles, ViewsScalarsAndEmptyTensorsComeBack) {
  const Tensor x = read_npy(saved("f64")).to(*backend);
  for (const Tensor& view : {x.slice(1, 1, 3).transpose(0, 2), sum(x, over_all()), x.slice(1, 0, 0), flatten(x)}) {
    write_npy(path, view);
    const Tensor back = read_npy(path);
    EXPECT_EQ(back.shape(), view.shape());
    EXPECT_EQ(back.read<double>(), to_doubles(view));
  }
  EXPECT_ERROR(write_npy(path, Tensor::on_host({{32}, DType::q8_0})), "NumPy has no q8_0");
  EXPECT_EQ(read_npy(path).count(), 24);
}

TEST_F(NpyFiles, DamageIsRefusedWithoutALargeAllocation) {
  const auto with = [&](const std::string& dtype, const std::string& shape) {
    return read_with("{'descr':" + dtype + ",'fortran_order':False,'shape':" + shape + "}", "12345678");
  };
  EXPECT_ERROR(with("'<f8'", "(1000000000000,)"), "made.npy", "8,000,000,000,000 bytes", "cut short");
  EXPECT_ERROR(with("'<f8'", "(4294967296,4294967296)"), "made.npy", "impossible");
  EXPECT_ERROR(with("'<f4'", "(1,)"), "only one array");
  EXPECT_ERROR(with("'<f8'", "(-1,)"), "a size should come");
  EXPECT_ERROR(with("'<f8'", "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)"), "32 dimensions");
  EXPECT_ERROR(with("'|O'", "(1,)"), "its dtype is |O");
  EXPECT_ERROR(with("[('a','<f8')]", "(1,)"), "its dtype is records");
  EXPECT_ERROR(read_with("{'descr':'<f8','shape':()}", "12345678"), "fortran_order should come");
  EXPECT_ERROR(read_npy(folder.write("x.npy", std::string("\x93NUMPY\2\0\xff\xff\xff\xff", 12))), "claims 4294967295");
  EXPECT_ERROR(read_npy(folder.write("x.npy", std::string("\x93NUMPY\4\0\0\0\0\0", 12))), "format is 4.0");
  EXPECT_ERROR(read_npy(folder.write("x.npz", "PK\3\4")), "zip archive");
  const std::string whole = read_file(saved("i8"));
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THROW(read_npy(folder.write("x.npy", whole.substr(0, at))), Error) << at;
    if (at >= 128) continue;  // the header ends
    EXPECT_THROW(read_npy(folder.write("x.npy", std::string(whole).replace(at, 1, "\xf7"))), Error) << at;
  }
}

}  // namespace
}  // namespace treadle::testing

#include "treadle/quant/dtype.h"

#include <algorithm>
#include <array>

#include "treadle/base/strings.h"

namespace treadle {
namespace {

struct Row {
  std::string_view name;
  int values;
  int bytes;
};

// In the order of DType.
constexpr auto rows = std::to_array<Row>({
    {"f32", 1, 4},        {"f16", 1, 2},       {"bf16", 1, 2},       {"i32", 1, 4},       {"u8", 1, 1},
    {"bool", 1, 1},       {"q4_0", 32, 18},    {"q4_1", 32, 20},     {"q5_0", 32, 22},    {"q5_1", 32, 24},
    {"q8_0", 32, 34},     {"q4_k", 256, 144},  {"q5_k", 256, 176},   {"q6_k", 256, 210},  {"mxfp4", 32, 17},
    {"f64", 1, 8},        {"i64", 1, 8},       {"i16", 1, 2},        {"i8", 1, 1},        {"c64", 1, 8},
    {"c128", 1, 16},      {"q2_k", 256, 84},   {"q3_k", 256, 110},   {"iq4_nl", 32, 18},  {"iq4_xs", 256, 136},
    {"iq1_s", 256, 50},   {"iq1_m", 256, 56},  {"iq2_xxs", 256, 66}, {"iq2_xs", 256, 74}, {"iq2_s", 256, 82},
    {"iq3_xxs", 256, 98}, {"iq3_s", 256, 110}, {"tq1_0", 256, 54},   {"tq2_0", 256, 66},  {"f8_e4m3", 1, 1},
    {"int4", 64, 37},     {"nf4", 64, 36},     {"fp8", 64, 68},
});

const Row& row(DType dtype) { return rows[static_cast<size_t>(dtype)]; }

}  // namespace

std::string_view name(DType dtype) { return row(dtype).name; }

std::optional<DType> find_dtype(std::string_view name) {
  for (size_t i = 0; i < rows.size(); ++i) {
    if (lower_case(name) == rows[i].name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

int64_t block_values(DType dtype) { return row(dtype).values; }

int64_t block_bytes(DType dtype) { return row(dtype).bytes; }

}  // namespace treadle

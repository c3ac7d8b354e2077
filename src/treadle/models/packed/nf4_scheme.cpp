// bitsandbytes' NF4. WEIGHT is the codes of the flattened matrix, the earlier of two in the high nibble; WEIGHT.absmax
// scales each block of them; and WEIGHT.quant_state.bitsandbytes__nf4 is JSON with the shape. Nested statistics make
// absmax a byte too: nested_quant_map[byte] * nested_absmax[its block] + nested_offset.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/packed/packed_module.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle {
namespace {

constexpr std::string_view state_marker = ".quant_state.bitsandbytes__";
constexpr int64_t most_state_bytes = 4096;

struct Nf4Matrix {
  Tensor codes;
  int64_t width = 0;
  int64_t block = 0;  // values that share a scale
  TensorEntry scales;
  int64_t nested_block = 0;  // 0 without nested statistics
  TensorEntry nested_scales;
  TensorEntry nested_levels;
  float nested_offset = 0;

  std::vector<float> read_scales() const {
    if (nested_block == 0) return finite_values(scales);
    const std::vector<float> levels = finite_values(nested_levels);
    const std::vector<float> factors = finite_values(nested_scales);
    const std::vector<uint8_t> bytes = scales.tensor().read<uint8_t>();
    release_pages(scales.tensor());
    std::vector<float> values(bytes.size());
    for (size_t i = 0; i < bytes.size(); ++i) values[i] = levels[bytes[i]] * factors[i / nested_block] + nested_offset;
    return values;
  }

  void write(DType dtype, RowRange rows, std::byte* target) const {
    const std::vector<float> factors = read_scales();
    const auto* pairs = reinterpret_cast<const uint8_t*>(codes.host_data());
    for (int64_t at = rows.begin * width; dtype == DType::f32 && at < rows.end * width; ++at, target += sizeof(float)) {
      const float value = quant::nf4_levels[pairs[at / 2] >> (at % 2 == 0 ? 4 : 0) & 15] * factors[at / block];
      std::memcpy(target, &value, sizeof value);
    }
    for (int64_t at = rows.begin * width; dtype == DType::nf4 && at < rows.end * width;
         at += quant::checkpoint_block_values, target += sizeof(quant::Nf4Block)) {
      quant::Nf4Block own = {.scale = factors[at / block]};
      std::memcpy(own.codes, pairs + at / 2, sizeof own.codes);
      for (uint8_t& pair : own.codes) pair = pair >> 4 | pair << 4;
      std::memcpy(target, &own, sizeof own);
    }
    release_pages(codes);
  }
};

const TensorEntry& take_floats(PackedModule& module, std::string_view ending, int64_t count) {
  const TensorEntry& entry = module.take(ending);
  require_form(is_float(entry.tensor().dtype()) && entry.shape == Shape{count}, entry,
               formatted("it must be floats [{}]", count));
  return entry;
}

ModelConfig read_state(const TensorEntry& entry) {
  require_form(entry.format == "u8" && entry.bytes <= most_state_bytes, entry, "it must be a short JSON text in u8");
  const std::string source = formatted("{}: tensor {}", entry.file.string(), entry.name);
  const std::string_view text(reinterpret_cast<const char*>(entry.tensor().host_data()), entry.bytes);
  return {Json::parse(text, source), source};
}

Shape read_shape(const ModelConfig& state) {
  Shape shape;
  for (const Json& size : state.list("shape")) shape.push_back(size.integer(state.source() + ": shape"));
  const auto is_size = [](int64_t size) { return size > 0 && size <= most_width; };
  if (shape.size() < 2 || !std::ranges::all_of(shape, is_size)) state.reject("shape", "it must be that of a matrix");
  return shape;
}

StoredTensor read_module(PackedModule& module) {
  const TensorEntry& codes = module.take("");
  const ModelConfig state = read_state(module.take(std::string(state_marker) + "nf4"));
  const Shape shape = read_shape(state);
  const int64_t count = element_count(shape);
  // Whatever dtype `bnb_4bit_quant_storage` names, these are bytes.
  require_form(codes.bytes == (count - 1) / 2 + 1, codes, formatted("it must hold {} codes of 4 bits", count));
  const TensorEntry& levels = take_floats(module, ".quant_map", std::ssize(quant::nf4_levels));
  require_form(std::ranges::equal(finite_values(levels), quant::nf4_levels), levels, "its values are not NF4's levels");

  Nf4Matrix matrix = {.codes = codes.tensor(), .width = shape.back(), .block = state.size("blocksize")};
  const int64_t blocks = (count - 1) / matrix.block + 1;
  if (state.has("nested_blocksize")) {
    matrix.scales = module.take(".absmax");
    require_form(matrix.scales.format == "u8" && matrix.scales.bytes == blocks, matrix.scales,
                 formatted("it must be u8 [{}]", blocks));
    matrix.nested_block = state.size("nested_blocksize");
    matrix.nested_scales = take_floats(module, ".nested_absmax", (blocks - 1) / matrix.nested_block + 1);
    matrix.nested_levels = take_floats(module, ".nested_quant_map", 256);
    matrix.nested_offset = static_cast<float>(state.number("nested_offset"));
    if (!std::isfinite(matrix.nested_offset)) state.reject("nested_offset", "it must be finite");
  } else {
    matrix.scales = take_floats(module, ".absmax", blocks);
  }
  if (matrix.block % quant::checkpoint_block_values != 0) state.refuse("blocksize", "It reads multiples of 64.");
  const DType dtype = matrix.width % quant::checkpoint_block_values == 0 ? DType::nf4 : DType::f32;
  return module.weight(module.stem(), "nf4", shape,
                       {.rows = count / matrix.width,
                        .width = matrix.width,
                        .dtype = dtype,
                        .write = [matrix, dtype](RowRange rows, std::byte* out) { matrix.write(dtype, rows, out); }});
}

size_t stem_of(const TensorEntry& entry) {
  const size_t found = entry.name.rfind(state_marker);
  return found == std::string::npos ? 0 : found;
}

}  // namespace

PackingScheme bitsandbytes_scheme(const ModelConfig& settings) {
  for (const char* key : {"load_in_8bit", "_load_in_8bit"}) {
    if (settings.flag(key)) settings.refuse(key, "Of bitsandbytes it reads NF4.");
  }
  ModelConfig completed = settings;
  if (!settings.has("bnb_4bit_quant_type")) completed.set("bnb_4bit_quant_type", "fp4");  // as transformers takes it
  one_of(completed, "bnb_4bit_quant_type", {"nf4"});
  return {stem_of, read_module};
}

}  // namespace treadle

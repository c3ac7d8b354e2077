// FP8: a weight in e4m3, times a scale for the tensor, for each row or for each tile. DeepSeek and Qwen name it
// WEIGHT_scale_inv, though it multiplies too; AutoFP8 and compressed-tensors name it WEIGHT_scale.
#include <algorithm>
#include <cstring>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/packed/packed_module.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle {
namespace {

/// The values that share a scale.
struct Tile {
  int64_t rows;
  int64_t columns;
};

int64_t divided_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

struct Fp8Matrix {
  TensorEntry codes;  // [out, in], or that for each expert
  TensorEntry scales;
  Tile tile;

  void write(DType dtype, RowRange rows, std::byte* target) const {
    const std::vector<float> factors = finite_values(scales);
    const int64_t width = codes.shape.back();
    const int64_t out = codes.shape[codes.shape.size() - 2];
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t band = factors.size() == 1 ? 0 : row / out * divided_up(out, tile.rows) + row % out / tile.rows;
      const float* own = &factors[band * divided_up(width, tile.columns)];
      const auto* values = reinterpret_cast<const uint8_t*>(codes.data.host_data()) + row * width;
      if (std::memchr(values, 0x7f, width) != nullptr || std::memchr(values, 0xff, width) != nullptr) {
        fail(ErrorKind::numeric, "Row {} holds nan, but a weight must be finite. The checkpoint is damaged.", row);
      }
      for (int64_t at = 0; at < width; at += block_values(dtype), target += block_bytes(dtype)) {
        const float scale = own[at / tile.columns];
        const float first = dtype == DType::fp8 ? scale : quant::from_e4m3(values[at]) * scale;
        std::memcpy(target, &first, sizeof first);
        if (dtype == DType::fp8) std::memcpy(target + sizeof first, values + at, quant::checkpoint_block_values);
      }
    }
    release_pages(codes.data);
  }
};

/// The first of the whole matrix, a row and the `stated` tiles that has as many scales as the tensor.
Tile find_tile(const TensorEntry& codes, const TensorEntry& scales, std::vector<Tile> stated) {
  const int64_t out = codes.shape[codes.shape.size() - 2];
  const int64_t width = codes.shape.back();
  if (scales.data.count() == 1) return {out, width};
  stated.insert(stated.begin(), {{out, width}, {1, width}});
  const auto found = std::ranges::find_if(stated, [&](const Tile& tile) {
    Shape shape(codes.shape.begin(), codes.shape.end() - 2);
    for (const int64_t count : {divided_up(out, tile.rows), divided_up(width, tile.columns)}) shape.push_back(count);
    while (shape.size() > scales.shape.size() && shape.back() == 1) shape.pop_back();
    return shape == scales.shape;
  });
  require_form(found != stated.end(), scales,
               formatted("its weight is {}, which needs one scale, one for each row, or one for each block of the size "
                         "in quantization_config",
                         to_string(codes.shape)));
  return *found;
}

StoredTensor read_module(PackedModule& module, const std::vector<Tile>& stated) {
  const TensorEntry& codes = module.take("");
  require_form(codes.format == "f8_e4m3" && codes.shape.size() >= 2 && codes.bytes > 0, codes,
               "Treadle reads FP8 matrices in f8_e4m3");
  const TensorEntry* inverse = module.take_if_there("_scale_inv");
  const TensorEntry& scales = inverse != nullptr ? *inverse : module.take("_scale");
  require_form(scales.data.defined() && is_float(scales.data.dtype()), scales, "Treadle reads f32, f16 or bf16 scales");
  const Fp8Matrix matrix = {codes, scales, find_tile(codes, scales, stated)};
  const int64_t width = codes.shape.back();
  const DType dtype = width % quant::checkpoint_block_values == 0 ? DType::fp8 : DType::f32;
  return module.weight(module.stem(), "fp8", codes.shape,
                       {.rows = codes.bytes / width,
                        .width = width,
                        .dtype = dtype,
                        .write = [matrix, dtype](RowRange rows, std::byte* out) { matrix.write(dtype, rows, out); }});
}

Tile read_tile(const ModelConfig& settings, std::string_view key) {
  const Json::Array& sizes = settings.list(key);
  const auto is_size = [](const Json& size) {
    return size.is_integer() && size.integer() > 0 && size.integer() <= most_width;
  };
  if (sizes.size() != 2 || !std::ranges::all_of(sizes, is_size)) settings.reject(key, "it must be two sizes");
  if (sizes[1].integer() % quant::checkpoint_block_values != 0) {
    settings.refuse(key, "It reads blocks whose width is a multiple of 64.");
  }
  return {sizes[0].integer(), sizes[1].integer()};
}

PackingScheme scheme_of(std::vector<Tile> tiles) {
  const auto stem_of = [](const TensorEntry& entry) {
    return entry.format.starts_with("f8_") && entry.format != "f8_e8m0" ? entry.name.size() : 0;
  };
  return {stem_of, [tiles = std::move(tiles)](PackedModule& module) { return read_module(module, tiles); }};
}

}  // namespace

PackingScheme fp8_scheme(const ModelConfig& settings) {
  one_of(settings, "fmt", {"e4m3"});
  if (!settings.has("weight_block_size")) return scheme_of({});
  return scheme_of({read_tile(settings, "weight_block_size")});
}

PackingScheme compressed_tensors_scheme(const ModelConfig& settings) {
  const std::string format = one_of(settings, "format", {"pack-quantized", "float-quantized", "naive-quantized"});
  one_of(settings.section("sparsity_config"), "format", {"dense"});
  settings.refuse_unless("transform_config", Json::Object{});
  const ModelConfig groups = settings.section("config_groups");
  if (format == "pack-quantized") return compressed_integers_scheme(groups);
  std::vector<Tile> tiles;
  for (const auto& [group, scheme] : groups.fields().object()) {
    if (!scheme.is_object()) continue;  // a preset's name and its targets: the tensors tell the rest
    const ModelConfig weights = groups.section(group).section("weights");
    one_of(weights, "type", {"float"});
    weights.refuse_unless("num_bits", 8);
    weights.refuse_unless("symmetric", true);
    if (one_of(weights, "strategy", {"tensor", "channel", "block"}) == "block") {
      tiles.push_back(read_tile(weights, "block_structure"));
    }
  }
  return scheme_of(std::move(tiles));
}

}  // namespace treadle

// The `pack-quantized` format of compressed-tensors, which llm-compressor writes for its AWQ and GPTQ alike:
// MODULE.weight_packed, .weight_scale and .weight_shape, and for some .weight_zero_point and .weight_g_idx.
#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/packed/integer_matrix.h"
#include "treadle/models/packed/packed_module.h"

namespace treadle {
namespace {

/// One of the `config_groups`. A module's shapes tell which is its own.
struct Variant {
  int bits;
  int64_t group_size;  // 0 for whole rows
  bool is_symmetric;
  bool reorders;

  int64_t columns_in_group(int64_t width) const { return group_size == 0 ? width : group_size; }
};

Variant read_variant(const ModelConfig& weights) {
  one_of(weights, "type", {"int"});
  const int64_t bits = weights.integer("num_bits");
  if (bits != 4 && bits != 8) weights.refuse("num_bits", "It reads 4 and 8.");
  const bool has_groups = one_of(weights, "strategy", {"group", "channel"}) != "channel";
  const int64_t size = has_groups ? weights.size("group_size") : 0;
  if (size % run_columns != 0) weights.refuse("group_size", "It reads multiples of 32.");
  const Json* order = weights.fields().find("actorder");
  return {.bits = static_cast<int>(bits),
          .group_size = size,
          .is_symmetric = weights.flag("symmetric", true),
          .reorders = order != nullptr && (*order == true || *order == "group" || *order == "dynamic")};
}

size_t stem_of(const TensorEntry& entry) {
  constexpr std::string_view ending = ".weight_packed";
  return entry.name.ends_with(ending) ? entry.name.size() - ending.size() : 0;
}

Shape read_shape(const TensorEntry& entry) {
  require_form((entry.format == "i64" || entry.format == "i32") && entry.shape == Shape{2}, entry,
               "it must be the two sizes of a matrix");
  Shape shape;
  if (entry.format == "i64") {
    for (const int64_t size : entry.tensor().read<int64_t>()) shape.push_back(size);
  } else {
    for (const int32_t size : entry.tensor().read<int32_t>()) shape.push_back(size);
  }
  require_form(std::ranges::min(shape) > 0 && std::ranges::max(shape) <= most_width, entry,
               formatted("no layer is {}", to_string(shape)));
  return shape;
}

StoredTensor read_module(PackedModule& module, const std::vector<Variant>& variants) {
  const TensorEntry& codes = module.take(".weight_packed");
  const TensorEntry& scales = module.take(".weight_scale");
  const Shape shape = read_shape(module.take(".weight_shape"));
  const int64_t rows = shape[0];
  const int64_t width = shape[1];
  const int bits = codes.bytes == rows * width ? 8 : 4;
  require_form(codes.format == "i32" && codes.shape == Shape{rows, (width * bits + 31) / 32}, codes,
               formatted("it must be i32 with 4 or 8 bits for each of {}", to_string(shape)));

  std::vector<Variant> fitting;
  std::ranges::copy_if(variants, std::back_inserter(fitting), [&](const Variant& variant) {
    return variant.bits == bits && scales.shape == Shape{rows, (width - 1) / variant.columns_in_group(width) + 1};
  });
  require_form(is_float(scales.tensor().dtype()) && !fitting.empty(), scales,
               formatted("quantization_config has no such groups for {} in {} bits", to_string(shape), bits));
  const int64_t groups = scales.shape[1];
  const auto take = [&](std::string_view ending, bool is_needed) {
    return is_needed ? &module.take(ending) : module.take_if_there(ending);
  };
  const TensorEntry* zeros = take(".weight_zero_point", std::ranges::none_of(fitting, &Variant::is_symmetric));
  const TensorEntry* order = take(".weight_g_idx", std::ranges::all_of(fitting, &Variant::reorders));

  IntegerMatrix matrix = {
      .layout = CodeLayout::rows, .bits = bits, .rows = rows, .codes = codes.tensor(), .scales = scales};
  if (zeros != nullptr) {
    const Shape words = {(rows * bits + 31) / 32, groups};
    require_form(zeros->format == "i32" && zeros->shape == words, *zeros,
                 formatted("it must be i32 {}", to_string(words)));
    matrix.zeros = zeros->tensor();
  }
  sort_columns(matrix, order != nullptr ? read_groups(*order, width, groups)
                                        : consecutive_groups(width, fitting[0].columns_in_group(width)));
  return module.weight(module.stem() + ".weight", formatted("pack{}", bits), shape,
                       pack_integers(std::move(matrix), zeros == nullptr));
}

}  // namespace

PackingScheme compressed_integers_scheme(const ModelConfig& groups) {
  std::vector<Variant> variants;
  for (const auto& [group, scheme] : groups.fields().object()) {
    one_of(groups.section(group), "format", {"pack-quantized"});
    if (groups.section(group).has("weights"))
      variants.push_back(read_variant(groups.section(group).section("weights")));
  }
  return {stem_of, [variants = std::move(variants)](PackedModule& module) { return read_module(module, variants); }};
}

}  // namespace treadle

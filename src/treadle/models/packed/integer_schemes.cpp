// AWQ as AutoAWQ's GEMM layers store it, and GPTQ as AutoGPTQ and GPTQModel do: MODULE.qweight, .qzeros and .scales,
// and in GPTQ .g_idx, the group of each column.
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/packed/integer_matrix.h"
#include "treadle/models/packed/packed_module.h"

namespace treadle {
namespace {

struct IntegerSettings {
  bool is_awq = false;
  int64_t group_size = -1;  // -1 for one group
  bool stores_zero_less_one = false;
  bool may_be_symmetric = false;
  bool reorders = false;
};

size_t stem_of(const TensorEntry& entry) {
  constexpr std::string_view ending = ".qweight";
  return entry.name.ends_with(ending) ? entry.name.size() - ending.size() : 0;
}

int64_t read_group_size(const ModelConfig& settings) {
  const char* key = settings.has("q_group_size") ? "q_group_size" : "group_size";
  const int64_t size = settings.has(key) ? settings.integer(key) : 128;
  if (size != -1 && (size <= 0 || size % run_columns != 0)) settings.refuse(key, "It reads multiples of 32, and -1.");
  return size;
}

bool is_word_matrix(const TensorEntry& entry) {
  return entry.format == "i32" && entry.shape.size() == 2 && entry.bytes > 0;
}

/// The group of each column, where they follow one another. GPTQModel may give single modules a size of their own.
std::vector<int32_t> groups_in_order(const TensorEntry& scales, int64_t width, int64_t usual_size) {
  const int64_t groups = scales.shape[0];
  const bool is_usual = usual_size > 0 && (width - 1) / usual_size + 1 == groups;
  require_form(is_usual || width % groups == 0, scales, formatted("its groups must divide {} columns", width));
  return consecutive_groups(width, is_usual ? usual_size : width / groups);
}

/// A module's bits follow from its shapes, since GPTQModel's `dynamic` may give it others than the configuration's.
StoredTensor read_module(PackedModule& module, const IntegerSettings& settings) {
  const TensorEntry& codes = module.take(".qweight");
  const TensorEntry& zeros = module.take(".qzeros");
  const TensorEntry& scales = module.take(".scales");
  const TensorEntry* order = settings.reorders ? &module.take(".g_idx") : module.take_if_there(".g_idx");
  require_form(is_float(scales.tensor().dtype()) && scales.shape.size() == 2 && scales.bytes > 0, scales,
               "it must be floats [groups, out]");
  const int64_t groups = scales.shape[0];
  const int64_t rows = scales.shape[1];
  require_form(is_word_matrix(zeros) && zeros.shape[0] == groups, zeros,
               formatted("it must be i32 with a row for each of {} groups", groups));
  const int bits = zeros.shape[1] * 4 == rows && !settings.is_awq ? 8 : 4;
  require_form(zeros.shape[1] * 32 == rows * bits, zeros,
               formatted("Treadle reads {} bits for each of its {} outputs", settings.is_awq ? "4" : "4 or 8", rows));
  const int64_t words = settings.is_awq ? zeros.shape[1] : rows;
  require_form(is_word_matrix(codes) && codes.shape[1] == words, codes, formatted("it must be i32 [..., {}]", words));
  const int64_t width = settings.is_awq ? codes.shape[0] : codes.shape[0] * 32 / bits;
  require_form(width <= most_width, codes, "no layer is that wide");

  const uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
  IntegerMatrix matrix = {.layout = settings.is_awq ? CodeLayout::awq : CodeLayout::gptq,
                          .bits = bits,
                          .rows = rows,
                          .codes = codes.tensor(),
                          .zeros = zeros.tensor(),
                          .zero_offset = settings.stores_zero_less_one ? ones : 0,
                          .scales = scales};
  sort_columns(matrix, order != nullptr ? read_groups(*order, width, groups)
                                        : groups_in_order(scales, width, settings.group_size));
  return module.weight(module.stem() + ".weight", formatted("{}{}", settings.is_awq ? "awq" : "gptq", bits),
                       {rows, width}, pack_integers(std::move(matrix), settings.may_be_symmetric));
}

PackingScheme scheme_of(const ModelConfig& config, const IntegerSettings& settings) {
  config.refuse_unless("rotation");
  one_of(config, "pack_dtype", {"int32"});
  return {stem_of, [settings](PackedModule& module) { return read_module(module, settings); }};
}

}  // namespace

PackingScheme awq_scheme(const ModelConfig& settings) {
  for (const char* key : {"bits", "w_bit"}) settings.refuse_unless(key, 4);
  for (const char* key : {"version", "format", "checkpoint_format"}) one_of(settings, key, {"gemm"});
  if (settings.has("backend") && settings.text("backend") == "llm-awq") settings.refuse("backend");
  return scheme_of(settings, {.is_awq = true, .group_size = read_group_size(settings)});
}

PackingScheme gptq_scheme(const ModelConfig& settings) {
  if (settings.integer("bits") != 4 && settings.integer("bits") != 8) settings.refuse("bits", "It reads 4 and 8.");
  settings.refuse_unless("is_marlin_format", false);
  std::string format;
  for (const char* key : {"format", "checkpoint_format"}) {
    if (settings.has(key)) format = one_of(settings, key, {"gptq", "gptq_v2"});
  }
  const int64_t group_size = read_group_size(settings);
  return scheme_of(settings,
                   {.group_size = group_size,
                    .stores_zero_less_one = format != "gptq_v2",
                    .may_be_symmetric = settings.flag("sym", true),
                    .reorders = settings.flag("desc_act") && group_size != -1 && !settings.flag("static_groups")});
}

}  // namespace treadle

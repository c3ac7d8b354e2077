#include "treadle/measure/conversion.h"

#include "treadle/base/format.h"
#include "treadle/models/load.h"

namespace treadle {

std::vector<std::string> conversion_formats() {
  std::vector<std::string> formats = quant::mix_names();
  formats.insert(formats.begin(), {"f32", "f16", "bf16"});
  return formats;
}

std::optional<quant::Mix> find_conversion_format(const std::string& name) {
  if (const std::optional<quant::Mix> mix = quant::find_mix(name)) return mix;
  return find_dtype(name);
}

std::optional<MergeDivergence> measure_conversion(const std::string& name, const std::string& output,
                                                  const ConvertOptions& options) {
  if (options.adapter.empty() || options.adapter_only || is_encoder(output)) return std::nullopt;
  try {
    return measure_merge(name, output,
                         {.device = {.device = "cpu", .threads = options.threads}, .adapters = {options.adapter}});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::numeric) throw;
    options.reporter.note(formatted("{} is written, but its divergence is not measured. {}", output, error.what()));
    return std::nullopt;
  }
}

Json conversion_json(const ConvertResult& written, const std::optional<MergeDivergence>& divergence) {
  Json formats = Json::Object{};
  for (const auto& [dtype, weights] : written.weights_in) formats.set(name(dtype), weights);
  Json result =
      Json::Object{{"bytes", written.bytes + written.header_bytes},
                   {"bits_per_weight", 8.0 * static_cast<double>(written.bytes) / static_cast<double>(written.weights)},
                   {"weights", formats}};
  if (divergence) {
    result.set("kl_divergence", divergence->merged);
    result.set("base_kl_divergence", divergence->base);
  }
  return result;
}

}  // namespace treadle

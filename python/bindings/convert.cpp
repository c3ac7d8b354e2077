#include "json.h"
#include "long_call.h"
#include "options.h"
#include "treadle/compress/compress.h"
#include "treadle/measure/conversion.h"

namespace treadle::python {
namespace {

Dict convert(const Dict& keywords, nb::handle report) {
  const Json given = to_json(keywords);
  chat::Fields options(given);
  const std::string model = required_name(options, "model");
  const std::string output = required_name(options, "output");
  CompressOptions wanted = {
      .convert = {.adapter = read_name(options, "adapter").value_or(""),
                  .format = find_conversion_format(read_choice(options, "quantize", conversion_formats()).value_or("")),
                  .ollama = options.flag("ollama").value_or(false),
                  .replace = options.flag("replace").value_or(false),
                  .adapter_only = options.flag("adapter_only").value_or(false),
                  .threads = static_cast<int>(options.integer("threads", 1, 1024).value_or(0)),
                  .reporter = reporter_of(report)},
      .calibration = read_name(options, "calibration").value_or(""),
      .target_size = static_cast<uint64_t>(options.integer("target_size", 1, INT64_MAX).value_or(0))};
  if (const auto tokens = options.integer("calibration_tokens", 1)) {
    if (wanted.calibration.empty()) options.reject("calibration_tokens", "needs calibration.");
    wanted.calibration_tokens = *tokens;
  }
  return dict_from(long_call([&] {
    const ConvertResult written = compress_model(model, output, wanted);
    return conversion_json(written, measure_conversion(model, output, wanted.convert));
  }));
}

}  // namespace

void bind_convert(nb::module_& module) { module.def("convert", convert, "options"_a, "report"_a); }

}  // namespace treadle::python

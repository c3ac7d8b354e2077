#include "options.h"

#include <algorithm>

#include "json.h"
#include "long_call.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/models/load_choices.h"

namespace treadle::python {
namespace {

const std::string& checked_name(const std::string& name, chat::Fields& options, std::string_view key) {
  if (name.empty() || name.find('\0') != std::string::npos) options.reject(key, "is empty or has a null character.");
  return name;
}

}  // namespace

Dict dict_from(const Json& object) { return nb::borrow<Dict>(from_json(object)); }

void require_all_read(const chat::Fields& options) {
  if (const std::vector<std::string> unread = options.unread(); !unread.empty()) {
    throw nb::type_error(formatted("This call has no option named '{}'.", unread[0]).c_str());
  }
}

std::optional<std::string> read_choice(chat::Fields& options, std::string_view key,
                                       std::span<const std::string> names) {
  const std::optional<std::string> given = options.text(key);
  if (!given) return std::nullopt;
  if (std::string name = lower_case(*given); std::ranges::count(names, name) > 0) return name;
  options.reject(key, formatted("is \"{:.60}\", but must be one of {}.", *given,
                                io::printable_list({names.begin(), names.end()})));
}

std::optional<std::string> read_name(chat::Fields& options, std::string_view key) {
  return options.find(key) != nullptr ? std::optional(required_name(options, key)) : std::nullopt;
}

std::string required_name(chat::Fields& options, std::string_view key) {
  return checked_name(options.required_text(key), options, key);
}

Reporter reporter_of(nb::handle report) {
  return {.on_note = [report](std::string_view text) { with_gil([&] { report.attr("note")(from_json(text)); }); },
          .on_progress =
              [report, shown = -1.0](const Progress& progress) mutable {
                check_interrupt();
                // A download reports every few kilobytes.
                const double fraction = static_cast<double>(progress.done) / std::max<uint64_t>(progress.total, 1);
                if (fraction >= shown && fraction < std::min(shown + 0.01, 1.0)) return;
                shown = fraction;
                with_gil([&] { report.attr("progress")(from_json(progress.label), progress.done, progress.total); });
              }};
}

LoadOptions read_load_options(chat::Fields& options, nb::handle report) {
  const std::string kv_types[] = {"f32", "f16", "q8_0", "fp8"};
  LoadOptions load = {
      .device = {.device = options.text("device").value_or("auto"),
                 .threads = static_cast<int>(options.integer("threads", 1, 1024).value_or(0)),
                 .gpu_memory = static_cast<uint64_t>(options.integer("gpu_memory", 1, INT64_MAX).value_or(0))},
      .context = options.integer("context", 1).value_or(0),
      .quantize = find_quantization(read_choice(options, "quantize", quantization_names()).value_or("")),
      .kv_type = find_dtype(read_choice(options, "kv_type", kv_types).value_or("")),
      .reporter = reporter_of(report)};
  load.device.deterministic = options.flag("deterministic").value_or(false);
  if (const Json* given = options.find("adapter")) {
    for (const Json& folder : given->is_array() ? given->array() : Json::Array{*given}) {
      load.adapters.push_back(checked_name(folder.string("adapter"), options, "adapter"));
    }
  }
  return load;
}

}  // namespace treadle::python

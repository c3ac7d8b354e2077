#include "treadle/models/load_choices.h"

#include <algorithm>

namespace treadle {

std::vector<std::string> quantization_names() {
  std::vector<std::string> names = quant::mix_names();
  names.insert(names.end(), {"q5_k", "q4_k", "q3_k"});
  return names;
}

std::optional<quant::Mix> find_quantization(const std::string& name) {
  const std::optional<quant::Mix> mix = quant::find_mix(name);
  if (mix && mix->extra != quant::Extra::head) return mix;
  return find_dtype(name);
}

std::shared_ptr<const LoadedModel> load_draft_model(const std::string& name, LoadOptions options,
                                                    const LoadedModel& target) {
  options.backend = target.backend;
  options.context = 0;
  options.adapters.clear();
  LoadedModel model = load_model(name, options);
  model.context = std::min(model.context, target.context);
  return std::make_shared<const LoadedModel>(std::move(model));
}

}  // namespace treadle

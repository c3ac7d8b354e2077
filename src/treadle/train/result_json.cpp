#include "treadle/train/result_json.h"

#include "treadle/base/system.h"

namespace treadle::train {

Json result_json(const TrainableModel& model, const History& history, int ranks, const std::string& output) {
  Json::Array losses;
  int64_t tokens = 0;
  for (const StepMetrics& step : history.steps) {
    losses.emplace_back(step.loss);
    tokens += step.tokens;
  }
  Json::Array held_out;
  for (const HeldOutLoss& each : history.held_out) {
    held_out.emplace_back(Json::Object{{"step", each.step}, {"loss", each.loss}});
  }
  const uint64_t on_device = model.loaded().backend->peak_memory();
  return Json::Object{{"losses", losses},
                      {"held_out_losses", held_out},
                      {"tokens", tokens},
                      {"tokens_per_s", history.tokens_per_s()},
                      {"peak_memory_bytes", on_device > 0 ? on_device : peak_resident_memory()},
                      {"peak_host_memory_bytes", peak_resident_memory()},
                      {"device", model.loaded().backend->description()},
                      {"ranks", ranks},
                      {"output", output}};
}

}  // namespace treadle::train

#include "command.h"
#include "console.h"
#include "treadle/base/format.h"
#include "treadle/models/load.h"

namespace treadle::cli {
namespace {

Json summary_json(const ModelSummary& summary) {
  Json::Array tensors;
  for (const auto& [name, shape, dtype] : summary.tensors) {
    tensors.emplace_back(Json::Object{{"name", name}, {"shape", Json::array_of(shape)}, {"dtype", dtype}});
  }
  return Json::Object{{"architecture", summary.architecture},
                      {"parameters", summary.parameters},
                      {"bytes", summary.bytes},
                      {"tensors", std::move(tensors)}};
}

void print_summary(const ModelSummary& summary) {
  print_table({{"architecture", summary.architecture},
               {"parameters", with_commas(summary.parameters)},
               {"size", readable_bytes(summary.bytes)},
               {"tensors", with_commas(std::ssize(summary.tensors))}});
  if (summary.tensors.empty()) return;
  std::vector<std::vector<std::string>> rows{{}, {"NAME", "DTYPE", "SHAPE"}};
  for (const auto& [name, shape, dtype] : summary.tensors) rows.push_back({name, dtype, to_string(shape)});
  print_table(rows);
}

class Inspect : public Command {
 public:
  void declare(Flags& flags) override {
    flags.model(model_);
    flags.json(json_);
  }

  void run() override {
    const ModelSummary summary = inspect_model(model_, console_reporter());
    if (json_) return print_json(summary_json(summary));
    print_summary(summary);
  }

 private:
  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_inspect() { return std::make_unique<Inspect>(); }

}  // namespace treadle::cli

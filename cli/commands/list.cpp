#include "command.h"
#include "console.h"
#include "hub_models.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

class List : public Command {
 public:
  void declare(Flags& flags) override { flags.json(json_); }

  void run() override {
    Json::Array list;
    std::vector<std::vector<std::string>> rows{{"NAME", "SIZE", "STATE"}};
    for (const CachedModel& model : open_hub().list()) {
      list.push_back(cached_model_json(model));
      rows.push_back({model.name, readable_bytes(model.bytes), model.complete ? "complete" : "partial"});
    }
    if (json_) return print_json(list);
    if (list.empty()) return note("No model is downloaded. `treadle pull NAME` fetches one.");
    print_table(rows);
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list() { return std::make_unique<List>(); }

}  // namespace treadle::cli

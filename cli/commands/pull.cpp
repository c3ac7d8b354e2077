#include "command.h"
#include "console.h"
#include "hub_models.h"

namespace treadle::cli {
namespace {

class Pull : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("NAME", name_, "owner/repo, or owner/repo:q4_k_m for one GGUF file");
    flags.suggest({"DOWNLOADED"});
    flags.json(json_);
  }

  void run() override {
    const CachedModel model = open_hub().pull(name_);
    if (json_) return print_json(cached_model_json(model));
    print(model.path.string() + "\n");
  }

 private:
  std::string name_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pull() { return std::make_unique<Pull>(); }

}  // namespace treadle::cli

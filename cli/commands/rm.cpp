#include "command.h"
#include "console.h"
#include "hub_models.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

class Remove : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("NAME", name_, "A name as `treadle list` shows it");
    flags.suggest({"DOWNLOADED"});
    flags.json(json_);
  }

  void run() override {
    const uint64_t bytes = open_hub().remove(name_);
    if (json_) return print_json(Json::Object{{"name", name_}, {"freed_bytes", bytes}});
    print(formatted("Removed {}, freeing {}.\n", name_, readable_bytes(bytes)));
  }

 private:
  std::string name_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_rm() { return std::make_unique<Remove>(); }

}  // namespace treadle::cli

#include "command.h"
#include "console.h"

namespace treadle::cli {
namespace {

#include "completion_scripts.inc"

class Completion : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("SHELL", shell_, "bash or zsh");
    flags.suggest(shells_);
  }

  void run() override {
    require_choice(shell_, shells_, "SHELL");
    print(shell_ == "bash" ? bash_script : zsh_script);
  }

 private:
  const std::vector<std::string> shells_ = {"bash", "zsh"};
  std::string shell_;
};

}  // namespace

std::unique_ptr<Command> make_completion() { return std::make_unique<Completion>(); }

}  // namespace treadle::cli

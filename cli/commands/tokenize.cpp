#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/format.h"

namespace treadle::cli {
namespace {

class Tokenize : public Command {
 public:
  void declare(Flags& flags) override {
    flags.model(model_);
    flags.toggle("--no-special", no_special_, "Add no BOS or EOS");
    flags.toggle("--exact", exact_, "Take the bytes untouched, with any byte-order mark and CRLF");
    flags.json(json_);
  }

  void run() override {
    const TextConfig config = load_text_config(model_, console_reporter());
    const Tokenizer& tokenizer = require_tokenizer(config, model_, "Name a model that has one.");
    const std::string text = exact_ ? read_input("the text") : read_input_text("the text");
    const std::vector<TokenId> ids = tokenizer.encode(text, {.add_special = !no_special_});
    if (json_) return print_json(Json::Object{{"tokens", Json::array_of(ids)}});
    std::string line;
    for (const TokenId id : ids) line += formatted("{}{}", line.empty() ? "" : " ", id);
    print(line + "\n");
  }

 private:
  std::string model_;
  bool no_special_ = false;
  bool exact_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_tokenize() { return std::make_unique<Tokenize>(); }

}  // namespace treadle::cli

#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/utf8.h"

namespace treadle::cli {
namespace {

class Tokenize : public Command {
 public:
  void declare(Flags& flags) override {
    flags.model(model_);
    flags.toggle("--no-special", no_special_, "Add no BOS or EOS");
    flags.toggle("--exact", exact_, "Take a byte-order mark for part of the text");
    flags.json(json_);
  }

  void run() override {
    const TextConfig config = load_text_config(model_, console_reporter());
    const Tokenizer& tokenizer = require_tokenizer(config, model_, "Name a model that has one.");
    std::string text = read_input("the text");
    // A carriage return has ids of its own, so it is taken for a line ending only in what an editor has marked.
    const bool marked =
        text.starts_with("\xEF\xBB\xBF") || text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
    if (marked && !exact_) text = clean_text(text, "standard input");
    require_utf8(text, "standard input");
    const std::vector<TokenId> ids = tokenizer.encode(text, {.add_special = !no_special_});
    if (json_) return print_json(Json::Object{{"tokens", Json::array_of(ids)}});
    print(joined(ids, " ", [](TokenId id) { return std::to_string(id); }) + "\n");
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

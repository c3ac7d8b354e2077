// scripted_server MODEL FOLDER: a server whose model says what a test dictates.
//
// Each request writes its prompt to FOLDER/prompt and answers with the text of FOLDER/script, control tokens included.
// The script is a constraint, so its tokens pass through the real engine, and the request's own constraint fails the
// request if it would not have allowed them.
#include <algorithm>
#include <fstream>
#include <iostream>

#include "treadle/base/file.h"
#include "treadle/models/load.h"
#include "treadle/server/server.h"
#include "treadle/text/constraint.h"
#include "treadle/text/text_config.h"

namespace treadle {
namespace {

class Script : public Constraint, public ConstraintState {
 public:
  explicit Script(std::vector<TokenId> tokens) : tokens_(std::move(tokens)) {}

  std::unique_ptr<ConstraintState> start() const override { return clone(); }
  std::unique_ptr<ConstraintState> clone() const override { return std::make_unique<Script>(*this); }
  bool may_end() const override { return next_ >= tokens_.size(); }

  void fill_mask(std::span<uint32_t> mask) override {
    std::ranges::fill(mask, 0);
    if (!may_end()) mask[tokens_[next_] / 32] = 1U << tokens_[next_] % 32;
  }

  void accept(TokenId id) override {
    if (may_end() || id != tokens_[next_]) throw Error(ErrorKind::invalid_argument, "The token is not the script's.");
    ++next_;
  }

 private:
  std::vector<TokenId> tokens_;
  size_t next_ = 0;
};

Stream follow_script(const std::filesystem::path& folder, Engine& engine, Request request) {
  const Tokenizer& tokenizer = *engine.model().text->tokenizer;
  std::ofstream prompt(folder / "prompt");
  for (const TokenId id : request.prompt) prompt << tokenizer.piece(id);

  std::vector<TokenId> tokens = tokenizer.encode(read_file(folder / "script"), {.add_special = false});
  if (request.options.constraint) {
    const auto state = request.options.constraint->start();
    for (const TokenId id : tokens) state->accept(id);
  }
  request.options.constraint = std::make_shared<Script>(std::move(tokens));
  return engine.submit(std::move(request));
}

}  // namespace
}  // namespace treadle

int main(int count, char** arguments) {
  using namespace treadle;
  if (count != 3) return 2;
  const std::filesystem::path folder = arguments[2];
  server::Server server({.port = 0, .token_source = [&](Engine& engine, Request request) {
                           return follow_script(folder, engine, std::move(request));
                         }});
  server.add(Engine(load_model(arguments[1], {.device = {.device = "cpu", .threads = 1}})));
  server.drain_on_signals();
  std::cerr << "Listening on " + server.url() + "\n";
  server.run();
}

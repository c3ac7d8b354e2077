#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/engine/engine.h"
#include "treadle/engine/model_text.h"

namespace treadle::cli {
namespace {

std::vector<std::string> lines_of(std::string_view text) {
  const char end = text.find('\n') == std::string_view::npos ? '\r' : '\n';  // old Macs end lines with the former
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string& line = lines.emplace_back(text.substr(0, text.find(end)));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

class Embed : public Command {
 public:
  void declare(Flags& flags) override {
    flags.toggle("--truncate", options_.truncate, "Cut a text that is longer than the context, in place of failing");
    flags.json(json_);
    flags.model(model_.name);
    model_.declare_loading(flags);
  }

  void run() override {
    const std::vector<std::string> texts = lines_of(read_input_text("the texts, one to a line"));
    if (texts.empty()) fail(ErrorKind::invalid_argument, "There is no text. Give one for each line of standard input.");
    const LoadOptions load = model_.options();
    if (!is_encoder(model_.name, load.reporter)) fail_as_generator(model_.name);  // before its weights are downloaded
    Engine engine(load_model(model_.name, load));
    const double start_ms = now_ms();
    const Encoded embeddings = engine.embed(texts, options_);
    const double duration_ms = now_ms() - start_ms;

    Json::Array rows;
    for (const std::vector<float>& vector : embeddings.vectors) {
      if (json_) {
        rows.push_back(Json::array_of(std::vector<double>(vector.begin(), vector.end())));
        continue;
      }
      print(joined(vector, " ", [](float value) { return formatted("{}", value); }) + "\n");
    }
    if (!json_) return;
    print_json(Json::Object{{"embeddings", std::move(rows)},
                            {"tokens", embeddings.tokens},
                            {"duration_ms", duration_ms},
                            {"device", engine.model().backend->description()}});
  }

 private:
  ModelFlags model_;
  EncoderOptions options_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_embed() { return std::make_unique<Embed>(); }

}  // namespace treadle::cli

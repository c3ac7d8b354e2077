#include "command.h"
#include "console.h"
#include "model_flags.h"
#include "treadle/base/file.h"
#include "treadle/base/strings.h"
#include "treadle/base/utf8.h"

namespace treadle::cli {
namespace {

bool is_jinja_file(const std::filesystem::path& path) {
  const std::string extension = lower_case(path.extension().string());
  return extension == ".jinja" || extension == ".jinja2" || extension == ".j2" || extension == ".txt";
}

ChatTemplate load_template(const std::string& name) {
  if (!is_jinja_file(name)) {
    const TextConfig config = load_text_config(name, console_reporter());
    return require_chat_template(config, name, "Name a .jinja file, or a model that has one.");
  }
  const std::string source = read_text(name);
  require_utf8(source, name);
  return {source, name};
}

class Template : public Command {
 public:
  void declare(Flags& flags) override {
    flags.positional("MODEL_OR_JINJA_FILE", name_, "A model, or a template in a .jinja, .jinja2, .j2 or .txt file");
    flags.json(json_);
  }

  void run() override {
    const ChatTemplate chat_template = load_template(name_);
    const Json variables = Json::parse(read_input_text("the variables as a JSON object"), "standard input");
    variables.object("The JSON on standard input");
    const std::string prompt = chat_template.render(variables).text;
    if (json_) return print_json(Json::Object{{"prompt", prompt}});
    print(prompt);
  }

 private:
  std::string name_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_template() { return std::make_unique<Template>(); }

}  // namespace treadle::cli

#include "families/family_case.h"

#include <algorithm>
#include <utility>

#include "support/forward.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/engine/engine.h"
#include "treadle/io/safetensors.h"

namespace treadle::testing {

namespace fs = std::filesystem;

const Json& text_part(const Json& config) {
  const Json* text = config.find("text_config");
  return text != nullptr ? *text : config;
}

namespace {

std::vector<std::string> rows_in(const char* folder) {
  std::vector<std::string> found;
  for (const fs::path& path : fs::directory_iterator(fixture(folder))) {
    if (fs::exists(path / "case.json")) found.push_back(path.filename());
  }
  std::ranges::sort(found);
  return found;
}

bool is_encoder_row(const std::string& name) { return fs::exists(fixture("encoders") / name); }

std::vector<std::vector<float>> encoded(const LoadedModel& model, const std::vector<Tokens>& prompts,
                                        const EngineOptions& options) {
  EncodingRequest request = {.output =
                                 model.text->encoder->labels.empty() ? EncoderOutput::states : EncoderOutput::logits};
  for (const Tokens& prompt : prompts) request.texts.push_back({.ids = prompt});
  return Engine(model, options).encode(std::move(request)).wait().vectors;
}

}  // namespace

std::vector<std::string> FamilyCase::names() { return rows_in("families"); }

std::vector<std::string> FamilyCase::all_names() {
  std::vector<std::string> all = names();
  for (const std::string& name : rows_in("encoders")) all.push_back(name);
  return all;
}

FamilyCase::FamilyCase(const std::string& name)
    : folder(fixture(is_encoder_row(name) ? "encoders" : "families") / name),
      gguf(is_encoder_row(name) ? fixture("encoders/" + name + ".gguf") : folder / "model.gguf"),
      row(Json::read(folder / "case.json")),
      config(Json::read(folder / "config.json")),
      saved_config(is_encoder_row(name) ? config : Json::read(folder / "saved_config.json")) {
  const SafetensorsFile reference(folder / "expected.safetensors");
  tokens = reference.find("tokens")->tensor().read<TokenId>();
  expected = floats_of(reference.find("logits")->tensor());
  width = reference.find("logits")->tensor().size(-1);
  const Json* lender = row.find("weights_of");
  fs::copy((lender != nullptr ? fixture("families/" + lender->string()) : folder) / "model.safetensors", copy_.path());
}

LoadedModel FamilyCase::load(const Json& edits, LoadOptions options) {
  Json text = text_part(config);
  for (const auto& [key, value] : edits.object()) text.set(key, value);
  Json outer = config;
  outer.set("text_config", text);
  return load_with(config.find("text_config") != nullptr ? outer : text, std::move(options));
}

LoadedModel FamilyCase::load_with(const Json& whole_config, LoadOptions options) {
  copy_.write("config.json", whole_config.dump());
  return load_file(copy_.path(), std::move(options));
}

LoadedModel FamilyCase::load_file(const fs::path& path, LoadOptions options) {
  static const std::shared_ptr<Backend> backend = cpu::make_backend({.threads = 1});
  if (!options.backend) options.backend = backend;
  if (options.context == 0) options.context = row.at("context").integer();
  notes.clear();
  options.reporter.on_note = [this](std::string_view note) { notes += std::string(note) + "\n"; };
  return load_model(path, options);
}

double FamilyCase::error(const LoadedModel& model, const EngineOptions& options) const {
  return worst_error(prompt_logits(model, {tokens}, options)[0], expected, width);
}

std::vector<std::vector<float>> prompt_logits(const LoadedModel& model, const std::vector<Tokens>& prompts,
                                              const EngineOptions& options) {
  if (!model.model->generates()) return encoded(model, prompts, options);
  EngineOptions roomy = options;
  for (const Tokens& prompt : prompts) roomy.cache_tokens += std::ssize(prompt) + page_tokens;
  Engine engine(model, roomy);
  std::vector<std::vector<float>> logits(prompts.size());
  std::vector<Stream> streams;
  for (size_t i = 0; i < prompts.size(); ++i) {
    const auto keep = [&all = logits[i]](const LogitRows& rows) {
      all.insert(all.end(), rows.values.begin(), rows.values.end());
    };
    streams.push_back(engine.generate(prompts[i], {.max_tokens = 0, .on_prompt_logits = keep}));
  }
  for (Stream& stream : streams) stream.wait();
  return logits;
}

}  // namespace treadle::testing

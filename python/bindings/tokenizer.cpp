#include "json.h"
#include "long_call.h"
#include "options.h"
#include "treadle/base/format.h"

namespace treadle::python {
namespace {

void load(TextConfig* self, const Dict& keywords, nb::handle report) {
  const Json given = to_json(keywords);
  chat::Fields options(given);
  const std::string name = required_name(options, "model");
  TextConfig text = long_call([&] { return load_text_config(name, reporter_of(report)); });
  if (!text.tokenizer) fail(ErrorKind::not_found, "{} has no tokenizer.", name);
  new (self) TextConfig(std::move(text));
}

const Tokenizer& tokenizer_of(const TextConfig& text) {
  if (!text.tokenizer) fail(ErrorKind::not_found, "The model has no tokenizer.");
  return *text.tokenizer;
}

std::string render(const TextConfig& text, const Dict& keywords) {
  if (!text.chat_template) fail(ErrorKind::not_found, "The model has no chat template.");
  const Json variables = to_json(keywords);
  return long_call([&] { return text.chat_template->render(variables).text; });
}

nb::bytes piece(const TextConfig& text, TokenId token) {
  const std::string_view bytes = tokenizer_of(text).piece(token);
  return nb::bytes(bytes.data(), bytes.size());
}

}  // namespace

void bind_tokenizer(nb::module_& module) {
  nb::class_<TextConfig>(module, "TextConfig", "What a treadle.Tokenizer works with.")
      .def("__init__", load, "options"_a, "report"_a)
      .def(
          "encode",
          [](const TextConfig& self, std::string_view text, bool add_special) {
            return tokenizer_of(self).encode(text, {.add_special = add_special});
          },
          "text"_a, "add_special"_a, nb::call_guard<LongCall>())
      .def(
          "decode",
          [](const TextConfig& self, const std::vector<TokenId>& tokens) { return tokenizer_of(self).decode(tokens); },
          "tokens"_a, nb::call_guard<LongCall>())
      .def("piece", piece, "token"_a)
      .def("render", render, "variables"_a)
      .def_prop_ro("size", [](const TextConfig& self) { return tokenizer_of(self).size(); })
      .def_prop_ro("bos", [](const TextConfig& self) { return tokenizer_of(self).bos(); })
      .def_prop_ro("eos", [](const TextConfig& self) { return tokenizer_of(self).eos(); });
}

}  // namespace treadle::python

#include "treadle/models/encoder.h"

#include <nanobind/ndarray.h>

#include "json.h"
#include "long_call.h"
#include "options.h"

namespace treadle::python {
namespace {

using Texts = std::vector<std::string>;
using Rows = std::vector<std::vector<float>>;
using Matrix = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

Matrix matrix_of(const Rows& rows, size_t width) {
  auto values = std::make_unique<std::vector<float>>();
  values->reserve(std::max<size_t>(rows.size() * width, 1));
  for (const std::vector<float>& row : rows) values->insert(values->end(), row.begin(), row.end());
  const nb::capsule owner(values.get(), [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
  return Matrix(values.release()->data(), {rows.size(), width}, owner);
}

class EncoderHandle {
 public:
  EncoderHandle(const Dict& keywords, nb::handle report) : encoder_(load(to_json(keywords), report)) {}

  Matrix embed(const Texts& texts, bool truncate) {
    return matrix_of(alone([&] { return encoder_.embed(texts, {truncate}).vectors; }), encoder_.dimensions());
  }

  Matrix classify(const Texts& texts, bool truncate) {
    return matrix_of(alone([&] { return encoder_.classify(texts, {truncate}); }), encoder_.labels().size());
  }

  std::vector<float> rerank(const std::string& query, const Texts& documents, bool truncate) {
    return alone([&] { return encoder_.rerank(query, documents, {truncate}).scores; });
  }

  const Encoder& encoder() const { return encoder_; }

 private:
  static Encoder load(const Json& given, nb::handle report) {
    chat::Fields options(given);
    const std::string name = required_name(options, "model");
    const LoadOptions load = read_load_options(options, report);
    require_all_read(options);
    return long_call([&] { return Encoder(name, load); });
  }

  template <class Work>
  std::invoke_result_t<Work> alone(Work work) {
    const LongCall call;
    const std::scoped_lock lock(lock_);
    return work();
  }

  Encoder encoder_;
  Lock lock_;
};

bool names_encoder(const Dict& keywords, nb::handle report) {
  const Json given = to_json(keywords);
  chat::Fields options(given);
  const std::string name = required_name(options, "model");
  const Reporter reporter = reporter_of(report);
  return long_call([&] { return is_encoder(name, reporter); });
}

}  // namespace

void bind_encoder(nb::module_& module) {
  module.def("is_encoder", names_encoder, "options"_a, "report"_a);
  nb::class_<EncoderHandle>(module, "Encoder", "What a treadle.Model embeds and scores with.")
      .def(nb::init<const Dict&, nb::handle>(), "options"_a, "report"_a)
      .def("embed", &EncoderHandle::embed, "texts"_a, "truncate"_a)
      .def("classify", &EncoderHandle::classify, "texts"_a, "truncate"_a)
      .def("rerank", &EncoderHandle::rerank, "query"_a, "documents"_a, "truncate"_a)
      .def_prop_ro("context", [](const EncoderHandle& self) { return self.encoder().context(); })
      .def_prop_ro("device", [](const EncoderHandle& self) { return self.encoder().backend()->description(); })
      .def_prop_ro("labels", [](const EncoderHandle& self) { return self.encoder().labels(); })
      .def_prop_ro("tokenizer",
                   [](const EncoderHandle& self) { return TextConfig{.tokenizer = self.encoder().tokenizer()}; });
}

}  // namespace treadle::python

// A fitted estimator never changes, so threads share one without a lock.
#include "json.h"
#include "tensor.h"
#include "treadle/base/format.h"
#include "treadle/ml/linear/linear_model.h"
#include "treadle/ml/model_file.h"
#include "treadle/ml/pca.h"
#include "treadle/ml/preprocessing/encoders.h"
#include "treadle/ml/preprocessing/scalers.h"
#include "treadle/ml/registry.h"
#include "treadle/ml/state.h"
#include "treadle/ml/svm.h"

namespace treadle::python {
namespace {

using namespace ml;
using Long = nb::call_guard<LongCall>;

struct Fitted {
  std::shared_ptr<const Estimator> estimator;

  template <class Kind>
  const Kind& as() const {
    const auto* kind = dynamic_cast<const Kind*>(estimator.get());
    if (kind == nullptr) fail(ErrorKind::unsupported, "{} has no such method.", estimator->traits().name);
    return *kind;
  }
};

Fitted fit(std::string_view method, std::string_view task, const Settings& settings, const Tensor& x,
           const OptionalTensor& y) {
  const auto chosen = static_cast<Task>(place_of("The task", task, {"classify", "regress", "cluster", "transform"}));
  std::unique_ptr<Estimator> estimator = make_estimator(method, chosen, settings);
  estimator->fit(x, given(y));
  return {std::move(estimator)};
}

Tensor answer(const Fitted& self, std::string_view question, const Tensor& x) {
  switch (place_of("The question", question,
                   {"predict", "probabilities", "transform", "linear", "pairs", "classes", "unscale", "reconstruct"})) {
    case 0: return self.estimator->predict(x);
    case 1: return self.estimator->predict_probabilities(x);
    case 2: return self.estimator->transform(x);
    case 3: return self.as<LinearModel>().decision_function(x);
    case 4: return self.as<SupportVectorMachine>().decision_function(x);
    case 5: return self.as<SupportVectorMachine>().class_scores(x);
    case 6: return self.as<Scaler>().inverse_transform(x);
    default: return self.as<Pca>().inverse_transform(x);
  }
}

double score(const Fitted& self, const Tensor& x, const OptionalTensor& y) {
  return self.estimator->score(x, given(y));
}

/// The stored form, whose names the file's version keeps.
State learned(const Fitted& self) {
  return long_call([&] { return self.estimator->save().part("learned"); });
}

Tensor learned_tensor(const Fitted& self, std::string_view name) {
  for (const auto& [own, tensor] : learned(self).tensors) {
    if (own == name) return tensor;
  }
  fail(ErrorKind::invalid_argument, "{} has learned no {}.", self.estimator->traits().name, name);
}

void save(const Fitted& self, const std::filesystem::path& path, nb::handle extra) {
  const Json own = to_json(extra);
  long_call([&] { save_estimator(path, *self.estimator, own); });
}

std::pair<Fitted, nb::object> load(const std::filesystem::path& path) {
  LoadedEstimator loaded = long_call([&] { return load_estimator(path); });
  return {{std::move(loaded.estimator)}, from_json(loaded.extra)};
}

}  // namespace

void bind_estimators(nb::module_& module) {
  nb::class_<Fitted>(module, "EstimatorHandle", "The library's fitted estimator, which treadle.ml holds.")
      .def("answer", &answer, Long())
      .def("score", &score, "x"_a, "y"_a, Long())
      .def("learned", &learned_tensor)
      .def("save", &save)
      .def("importances", [](const Fitted& self) { return self.estimator->feature_importances(); })
      .def("warnings", [](const Fitted& self) { return self.estimator->warnings(); })
      .def("features", [](const Fitted& self) { return self.estimator->features(); })
      .def("iterations", [](const Fitted& self) { return self.as<LinearModel>().iterations(); })
      .def("variance_ratios", [](const Fitted& self) { return self.as<Pca>().explained_variance_ratios(); })
      .def("steps", [](const Fitted& self) { return self.as<SupportVectorMachine>().steps(); })
      .def("sources", [](const Fitted& self) { return self.as<OneHotEncoder>().sources(); });
  module.def("fit_estimator", &fit, "method"_a, "task"_a, "settings"_a, "x"_a, "y"_a, Long());
  module.def("load_estimator", &load);
  module.def("estimator_names", [] {
    std::vector<std::pair<std::string, std::string>> names;
    for (const Traits& traits : registered_estimators()) names.emplace_back(traits.name, name(traits.task));
    return names;
  });
}

}  // namespace treadle::python

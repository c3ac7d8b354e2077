#include "treadle/models/adapters/gguf_adapter.h"

#include <algorithm>
#include <set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/gguf.h"
#include "treadle/models/adapters/lora_matrix.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/gguf_places.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

constexpr std::string_view alpha_key = "adapter.lora.alpha";  // a term's scale is this over its rank; 0 means 1

float* values_of(const Tensor& matrix) { return reinterpret_cast<float*>(matrix.host_data()); }

Tensor scaled(const Tensor& matrix, float factor) {
  Tensor copy = as_floats(matrix);
  for (float& value : std::span(values_of(copy), copy.count())) value *= factor;
  return copy;
}

void check_settings(const ModelConfig& settings, const std::string& architecture, const std::string& model) {
  if (!settings.has("general.type") || settings.text("general.type") != "adapter") {
    fail(ErrorKind::invalid_argument, "{} is no adapter: its general.type does not say so.", settings.source());
  }
  if (settings.text("general.architecture") != architecture) {
    fail(ErrorKind::invalid_data, "The adapter {} is for {:.60}, but {} is {}. It was made for another model.",
         settings.source(), settings.text("general.architecture"), model, architecture);
  }
  if (settings.text("adapter.type") != "lora") settings.refuse("adapter.type");
  for (const auto& [key, value] : settings.fields().object()) {
    const bool is_known = key == "adapter.type" || key == alpha_key || key == "adapter.lora.task_name";
    if (key.starts_with("adapter.") && !is_known && value != "") settings.refuse_unless(key, false);
  }
}

LowRank read_term(const GgufFile& file, const std::string& weight, const Shape& shape, double alpha) {
  const TensorEntry* down = file.find(weight + ".lora_a");
  const TensorEntry* up = file.find(weight + ".lora_b");
  if (down == nullptr && up == nullptr) return {};
  if (down == nullptr || up == nullptr) {
    fail(ErrorKind::invalid_data, "{} has no {}.lora_{}. The adapter is incomplete.", file.path().string(), weight,
         down == nullptr ? 'a' : 'b');
  }
  LowRank term = {.down = read_lora_matrix(*down), .up = read_lora_matrix(*up)};
  const int64_t rank = term.down.size(0);
  if (term.down.size(1) != shape[1] || term.up.shape() != Shape{shape[0], rank}) {
    fail(ErrorKind::invalid_data,
         "The adapter {} has lora_a {} and lora_b {} for {}, which is {}. It was made for another model.",
         file.path().string(), to_string(down->shape), to_string(up->shape), weight, to_string(shape));
  }
  term.scale = alpha == 0 ? 1 : static_cast<float>(alpha / static_cast<double>(rank));
  return term;
}

/// Puts a layer's term into its module. Where two layers share a module, their ranks stand side by side.
void add_to_module(LowRank& whole, const LowRank& term, const PublishedLinear& linear) {
  const int64_t before = whole.down.defined() ? whole.down.size(0) : 0;
  const int64_t own = term.down.size(0);
  const int64_t in = term.down.size(1);
  LowRank sum = {.down = Tensor::on_host({{before + own, in}}),
                 .up = Tensor::on_host({{linear.out, before + own}}),
                 .scale = before > 0 ? whole.scale : term.scale};
  if (before > 0) std::copy_n(values_of(whole.down), before * in, values_of(sum.down));
  for (int64_t row = 0; before > 0 && row < linear.out; ++row)
    std::copy_n(values_of(whole.up) + row * before, before, values_of(sum.up) + row * (before + own));
  const Tensor up = scaled(term.up, term.scale / sum.scale);
  for (int64_t row = 0; row < up.size(0); ++row)
    std::copy_n(values_of(up) + row * own, own, values_of(sum.up) + linear.rows[row] * (before + own) + before);
  for (int64_t i = 0; i < own * in; ++i)
    values_of(sum.down)[(before + i / in) * in + linear.columns[i % in]] = values_of(term.down)[i];
  whole = std::move(sum);
}

bool is_ignored_by_llama_cpp(const std::string& architecture, const std::string& weight) {
  const auto has = [&](std::string_view part) { return weight.find(part) != std::string::npos; };
  return has("per_layer_model_proj") || (architecture == "deepseek2" && (has(".attn_q") || has(".attn_kv_a")));
}

}  // namespace

std::vector<Adapter> read_adapters(const OpenedModel& model, const std::vector<std::string>& paths,
                                   const Reporter& reporter) {
  std::vector<Adapter> adapters;
  for (const std::string& path : paths) {
    Adapter adapter = path.ends_with(".gguf") ? read_gguf_adapter(model, path) : Adapter::read(path, reporter);
    if (const auto twin = std::ranges::find(adapters, adapter.name, &Adapter::name); twin != adapters.end()) {
      fail(ErrorKind::invalid_argument, "The adapters {} and {} are both named {}. Rename one, or link to it.",
           twin->source, adapter.source, adapter.name);
    }
    adapters.push_back(std::move(adapter));
  }
  return adapters;
}

Adapter read_gguf_adapter(const OpenedModel& model, const std::filesystem::path& path) {
  const GgufFile file(path);
  const ModelConfig settings(file.metadata(), path.string());
  const GgufPlaces places(model);
  check_settings(settings, places.architecture, model.name);
  const double alpha = settings.number(alpha_key, 0) == 0 ? 0 : settings.positive(alpha_key);

  Adapter adapter = {.name = path.stem().string(), .source = path.string(), .settings = Json::Object{}};
  std::set<std::string, std::less<>> used;
  for (const WeightRequest& request : list_adaptable_weights(model.checkpoint)) {
    const auto place = places.of.find(request.name);
    if (place == places.of.end()) continue;
    const LowRank term = read_term(file, place->second.name, request.shape, alpha);
    if (!term.down.defined()) continue;
    for (const char* ending : {".lora_a", ".lora_b"}) used.insert(place->second.name + ending);
    const PublishedLinear linear = published_linear(model.checkpoint.config, request);
    Adapter::Module& module = adapter.modules[linear.module];
    module.path = linear.module;
    add_to_module(module.term, place->second.from_gguf(term), linear);
  }
  for (const TensorEntry& entry : file.tensors()) {
    if (used.contains(entry.name)) continue;
    fail(ErrorKind::unsupported,
         "The adapter {} holds {:.200}, which belongs to no linear layer of {} that takes one. It was made for another "
         "model, or changes an embedding, a head, a norm, a router or a routed expert.",
         adapter.source, entry.name, model.name);
  }
  if (used.empty()) fail(ErrorKind::invalid_data, "{} adapts no layer.", adapter.source);
  return adapter;
}

GgufPlan plan_gguf_adapter(const OpenedModel& model, const Terms& terms, const Reporter& reporter) {
  const GgufPlaces places(model);
  const auto alpha_of = [](const LowRank& term) { return term.scale * static_cast<float>(term.down.size(0)); };
  const float alpha = alpha_of(terms.begin()->second);
  GgufPlan plan;
  plan.metadata.set("general.architecture", places.architecture);
  plan.metadata.set("general.type", "adapter");
  plan.metadata.set("adapter.type", "lora");
  plan.metadata.set(alpha_key, double{alpha});
  int64_t ignored = 0;
  for (const auto& [name, whole] : terms) {
    const GgufPlace& place = places.of.at(name);
    ignored += is_ignored_by_llama_cpp(places.architecture, place.name) ? 1 : 0;
    const LowRank term = place.to_gguf(whole);
    // The file has one alpha, so a layer's own goes into its values.
    for (const auto& [ending, matrix] :
         {std::pair{".lora_a", term.down}, {".lora_b", scaled(term.up, alpha_of(term) / alpha)}}) {
      plan.tensors.push_back(
          {.name = place.name + ending, .shape = matrix.shape(), .read = [own = matrix] { return own; }});
    }
  }
  if (ignored > 0) {
    reporter.note(
        formatted("llama.cpp ignores an adapter in {} of these {} layers, so its answers will differ from Treadle's. "
                  "Merge the adapter for llama.cpp instead.",
                  ignored, terms.size()));
  }
  return plan;
}

}  // namespace treadle

#include "treadle/models/convert.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/adapters/adapted_weights.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/opened_model.h"
#include "treadle/models/saving/folder_writer.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

void check_request(const fs::path& folder, const ConvertOptions& options) {
  for (const char* extension : {".gguf", ".apr", ".safetensors"}) {
    if (folder.extension() != extension) continue;
    fail(ErrorKind::unsupported,
         "Treadle cannot write a single {} file. Name a folder, which gets a Hugging Face model.", extension);
  }
  if (options.format && !is_float(*options.format)) {
    fail(ErrorKind::unsupported,
         "A Hugging Face folder holds f32, f16 or bf16, not {}. To run it so, give --quantize to the command that "
         "loads it.",
         name(*options.format));
  }
}

void check_source(const std::string& name, const Location& location, const fs::path& folder) {
  if (!location.folder) {
    fail(ErrorKind::unsupported,
         "{} is a GGUF file, which Treadle cannot convert. Name the Hugging Face model that it was made from: an "
         "adapter "
         "fits both.",
         name);
  }
  if (std::error_code absent; fs::equivalent(*location.folder, folder, absent)) {
    fail(ErrorKind::invalid_argument, "{} is the model's own folder. Name another.", folder.string());
  }
}

/// weight += scale * up down. The sum comes first, so that a weight is rounded once.
void merge(std::vector<float>& weight, const LowRank& term) {
  const std::vector<float> down = term.down.read<float>();
  const std::vector<float> up = term.up.read<float>();
  const int64_t rank = term.down.size(0);
  const int64_t in = term.down.size(1);
  std::vector<float> change;
  for (int64_t row = 0; row < term.up.size(0); ++row) {
    change.assign(in, 0);
    for (int64_t k = 0; k < rank; ++k) {
      const float factor = term.scale * up[row * rank + k];
      for (int64_t i = 0; i < in; ++i) change[i] += factor * down[k * in + i];
    }
    for (int64_t i = 0; i < in; ++i) weight[row * in + i] += change[i];
  }
}

DType format_for(const WeightRequest& request, DType stored, bool is_changed, const ConvertOptions& options) {
  if (is_quantized(stored)) stored = DType::bf16;  // which holds every value of MXFP4
  if (request.use == WeightUse::values) return stored;
  if (options.format) return *options.format;
  return is_changed || (!options.adapter.empty() && stored == DType::f32) ? DType::f16 : stored;
}

}  // namespace

ConvertResult convert_model(const std::string& name, const fs::path& folder, const ConvertOptions& options) {
  check_request(folder, options);
  const Location location = locate(name, HubFiles::all, options.reporter);
  check_source(name, location, folder);
  const Checkpoint checkpoint = OpenedModel::open(name, location, options.reporter).checkpoint;
  if (find_architecture(checkpoint.config).encoder) {
    fail(ErrorKind::unsupported, "{} is an encoder, but Treadle saves only models that generate text.", name);
  }
  const std::shared_ptr<Backend> host = open_device({.device = "cpu", .threads = 1}).backend;
  WeightSurvey source(checkpoint, *host, std::nullopt);
  build_model(checkpoint.config, source);
  source.report(options.reporter);

  std::map<std::string, LowRank> terms;
  if (!options.adapter.empty()) {
    const std::vector<Adapter> adapters = read_adapters({options.adapter}, options.reporter);
    check_adapters(checkpoint, adapters);
    for (const WeightRequest& request : list_adaptable_weights(checkpoint)) {
      terms[request.name] = adapters[0].term_for(published_linear(checkpoint.config, request));
    }
  }

  ConvertResult result;
  Progress progress = {.label = "Writing"};
  TensorPlan plan;
  for (const WeightRequest& request : list_weights(checkpoint)) {
    const LowRank& term = terms[request.name];
    const DType stored = checkpoint.tensors.at(request.name).entry.tensor().dtype();
    const DType dtype = format_for(request, stored, term.down.defined(), options);
    const int64_t bytes = byte_size(dtype, element_count(request.shape));
    const auto values = [&, request, bytes] {
      const Tensor data = source.read(request);
      std::vector<float> floats = as_floats(data).read<float>();
      release_pages(data);
      if (term.down.defined()) merge(floats, term);
      progress.done += bytes;
      options.reporter.progress(progress);
      return floats;
    };
    plan[request.name] = {.shape = request.shape, .dtype = dtype, .values = values};
    result.weights += element_count(request.shape);
    progress.total += bytes;
  }
  const FolderWriter writer(location.config(), *location.folder);
  result.bytes = writer.write(folder, checkpoint.config, std::move(plan), options.format);
  return result;
}

}  // namespace treadle

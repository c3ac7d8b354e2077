#include "treadle/models/convert.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/models/architecture.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/saving/folder_writer.h"
#include "treadle/models/saving/gguf_encoding.h"
#include "treadle/models/saving/gguf_folder.h"
#include "treadle/models/saving/modelfile.h"
#include "treadle/models/saving/staged_folder.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

bool is_gguf(const fs::path& output) { return output.extension() == ".gguf"; }

void check_request(const fs::path& output, const ConvertOptions& options) {
  if (output.extension() == ".apr" || output.extension() == ".safetensors") {
    fail(ErrorKind::unsupported,
         "Treadle cannot write a language model as a single {} file. Name a .gguf file, or a folder, which gets a "
         "Hugging Face model.",
         output.extension().string());
  }
  if (is_gguf(output)) return;
  if (options.ollama)
    fail(ErrorKind::invalid_argument, "A Modelfile is for a .gguf file, but {} is a folder.", output.string());
  if (options.format && !is_float(options.format->usual)) {
    fail(ErrorKind::unsupported, "A Hugging Face folder holds f32, f16 or bf16, not {}. Name a .gguf file for that.",
         quant::mix_name(*options.format));
  }
}

void check_source(const OpenedModel& model, const Location& location, const fs::path& output) {
  if (find_architecture(model.checkpoint.config).encoder) {
    fail(ErrorKind::unsupported, "{} is an encoder, but Treadle saves only models that generate text.", model.name);
  }
  std::error_code absent;
  if (location.folder && fs::equivalent(*location.folder, output, absent)) {
    fail(ErrorKind::invalid_argument, "{} is the model's own folder. Name another.", output.string());
  }
  const auto holds = [&](const auto& named) { return fs::equivalent(named.second.entry.file, output, absent); };
  if (fs::equivalent(model.checkpoint.source, output, absent) || std::ranges::any_of(model.checkpoint.tensors, holds)) {
    fail(ErrorKind::invalid_argument, "{} is the model's own file. Name another.", output.string());
  }
}

DType format_for(const WeightRequest& request, DType stored, bool is_changed, const ConvertOptions& options) {
  if (is_quantized(stored) && stored != DType::mxfp4 && !options.format) {
    fail(ErrorKind::unsupported,
         "Tensor {} is {}, which a folder cannot hold. Choose its format with --quantize f32, f16 or bf16.",
         request.name, name(stored));
  }
  if (is_quantized(stored)) stored = DType::bf16;  // which holds every value of MXFP4
  if (request.use == WeightUse::values) return stored;
  if (options.format) return options.format->usual;
  return is_changed || (!options.adapter.empty() && stored == DType::f32) ? DType::f16 : stored;
}

/// A checked model, and what either kind of output needs of it.
struct Source {
  const Location& location;
  const OpenedModel& model;
  const CheckpointWeights& weights;
  const Terms& terms;
  ThreadPool& pool;
};

ConvertResult write_folder(const Source& source, const fs::path& folder, const ConvertOptions& options) {
  const Checkpoint& checkpoint = source.model.checkpoint;
  const FolderWriter writer = source.location.folder ? FolderWriter(source.location.config(), *source.location.folder)
                                                     : folder_writer_for_gguf(source.model);
  ConvertResult result;
  Progress progress = {.label = "Writing"};
  TensorPlan plan;
  for (const WeightRequest& request : list_weights(checkpoint)) {
    const bool is_changed = source.terms.contains(request.name);
    const DType stored = checkpoint.tensors.at(request.name).entry.tensor().dtype();
    const DType dtype = format_for(request, stored, is_changed, options);
    const int64_t bytes = byte_size(dtype, element_count(request.shape));
    const auto values = [&, request, bytes, is_changed] {
      const Tensor data = source.weights.read(request);
      const Tensor floats = is_changed ? merged(data, source.terms.at(request.name), source.pool) : as_floats(data);
      release_pages(data);
      std::vector<float> own = floats.read<float>();
      require_finite(request.name, own, 0);
      progress.done += bytes;
      options.reporter.progress(progress);
      return own;
    };
    plan[request.name] = {.shape = request.shape, .dtype = dtype, .values = values};
    result.weights += element_count(request.shape);
    result.weights_in[dtype] += element_count(request.shape);
    progress.total += bytes;
  }
  result.bytes = writer.write(folder, checkpoint.config, std::move(plan),
                              options.format ? std::optional(options.format->usual) : std::nullopt);
  return result;
}

GgufPlan plan_gguf(const Source& source, const Reporter& reporter) {
  const Checkpoint& checkpoint = source.model.checkpoint;
  if (!source.location.folder) return plan_from_gguf(source.location.path, checkpoint, source.terms, source.pool);
  GgufPlan plan = plan_from_folder(checkpoint, source.weights, source.terms, source.pool, reporter);
  const fs::path name =
      is_there(source.model.name) ? fs::canonical(*source.location.folder) : fs::path(source.model.name);
  plan.metadata.set("general.name", name.filename().string());
  add_text(plan.metadata, source.model, *source.location.folder, reporter);
  return plan;
}

ConvertResult write_gguf_file(const Source& source, const fs::path& path, const ConvertOptions& options) {
  GgufPlan plan = plan_gguf(source, options.reporter);
  if (options.revise) {
    options.revise(plan, source.model, source.pool);
  } else if (options.format) {
    choose_formats(plan.tensors, source.model.checkpoint, *options.format, options.reporter);
  }
  ConvertResult result;
  for (const SourceTensor& tensor : plan.tensors) {
    result.weights += element_count(tensor.shape);
    result.weights_in[tensor.dtype] += element_count(tensor.shape);
    result.bytes += byte_size(tensor.dtype, element_count(tensor.shape));
  }
  if (options.format || options.revise || source.location.folder || !source.terms.empty()) {
    const DType commonest =
        std::ranges::max_element(result.weights_in, {}, [](const auto& in) { return in.second; })->first;
    state_format(plan.metadata, options.format.value_or(commonest));
  }
  const fs::path modelfile = options.ollama ? modelfile_path(path) : "";
  const std::string commands = options.ollama ? modelfile_text(path, source.model.text, options.reporter) : "";

  StagedFolder staged(path.has_parent_path() ? path.parent_path() : ".");
  AtomicFile& file = staged.add(path.filename().string());
  if (options.ollama) staged.add(modelfile.filename().string()).write(commands);
  result.header_bytes = write_encoded(file, plan, source.pool, options.reporter) - result.bytes;
  staged.commit();
  return result;
}

}  // namespace

ConvertResult convert_model(const std::string& name, const fs::path& output, const ConvertOptions& options) {
  check_request(output, options);
  const Location location = locate(name, HubFiles::all, options.reporter);
  const OpenedModel model = OpenedModel::open(name, location, options.reporter);
  check_source(model, location, output);
  for (const char* file : {"model.safetensors", "config.json", "tokenizer.json"}) {
    if (options.replace || is_gguf(output) || !is_there(output / file)) continue;
    fail(ErrorKind::invalid_argument, "{} already has {}. Name a new folder, or pass --replace.", output.string(),
         file);
  }
  const std::shared_ptr<Backend> host = open_device({.device = "cpu", .threads = 1}).backend;
  WeightSurvey weights(model.checkpoint, *host, std::nullopt);
  build_model(model.checkpoint.config, weights);
  weights.report(options.reporter);
  const Terms terms = read_terms(model.checkpoint, options.adapter, options.reporter);
  ThreadPool pool(options.threads > 0 ? options.threads : available_processors());
  const Source source = {location, model, weights, terms, pool};
  return is_gguf(output) ? write_gguf_file(source, output, options) : write_folder(source, output, options);
}

}  // namespace treadle

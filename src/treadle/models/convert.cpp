#include "treadle/models/convert.h"

#include <algorithm>
#include <utility>

#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/system.h"
#include "treadle/models/adapters/gguf_adapter.h"
#include "treadle/models/apr_model.h"
#include "treadle/models/architecture.h"
#include "treadle/models/packed/packed_tensors.h"
#include "treadle/models/saving/apr_plan.h"
#include "treadle/models/saving/encoder_files.h"
#include "treadle/models/saving/gguf_encoding.h"
#include "treadle/models/saving/modelfile.h"
#include "treadle/models/saving/output_checks.h"
#include "treadle/models/saving/staged_folder.h"
#include "treadle/models/weight_list.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

bool is_gguf(const fs::path& output) { return output.extension() == ".gguf"; }

void check_request(const fs::path& output, const ConvertOptions& options) {
  const std::string ending = lower_case(output.extension().string());
  if (ending != output.extension() && (ending == ".gguf" || ending == ".apr")) {
    fail(ErrorKind::invalid_argument, "{} would become a folder. End it in {} for a file.", output.string(), ending);
  }
  if (ending == ".safetensors") {
    fail(ErrorKind::unsupported,
         "A .safetensors file alone holds no model. Name a folder, which gets a Hugging Face model, or a .gguf or .apr "
         "file.");
  }
  const bool has_blocks = options.format && !is_float(options.format->usual);
  if (options.adapter_only &&
      (options.adapter.empty() || !is_gguf(output) || options.ollama || has_blocks || options.revise)) {
    fail(ErrorKind::invalid_argument,
         "--adapter-only writes the adapter that --adapter names to a .gguf file, in f32, f16 or bf16 and without a "
         "Modelfile.");
  }
  if (is_gguf(output)) return;
  if (options.ollama)
    fail(ErrorKind::invalid_argument, "A Modelfile is for a .gguf file, but {} is none.", output.string());
  if (has_blocks && is_apr(output) && !apr_holds(options.format->usual)) {
    fail(ErrorKind::unsupported,
         "An .apr file holds f32, f16, bf16, q6_k, q4_k_m, q4_k_s or q4_0, not {}. Name a .gguf file for that.",
         quant::mix_name(*options.format));
  }
  if (has_blocks && !is_apr(output)) {
    fail(ErrorKind::unsupported, "A Hugging Face folder holds f32, f16 or bf16, not {}. Name a .gguf file for that.",
         quant::mix_name(*options.format));
  }
}

/// Whether the stored tensors go to a folder as they are. NF4's codes in a float's bytes would not pass as finite.
bool is_copy(const Checkpoint& checkpoint, const fs::path& output, const ConvertOptions& options) {
  const ModelConfig packing = checkpoint.config.section("quantization_config");
  return !is_gguf(output) && !is_apr(output) && options.adapter.empty() && !checkpoint.multimodal &&
         (!packing.has("bnb_4bit_quant_storage") || packing.text("bnb_4bit_quant_storage") == "uint8");
}

/// A checked model, and what each kind of output needs of it.
struct Source {
  const Location& location;
  const StoredModel& stored;
  const OpenedModel& model;
  const CheckpointWeights& weights;
  const Terms& terms;
  ThreadPool& pool;
};

ConvertResult count(const SourceTensors& tensors) {
  ConvertResult result;
  for (const SourceTensor& tensor : tensors) {
    result.weights += element_count(tensor.shape);
    result.weights_in[tensor.dtype] += element_count(tensor.shape);
    result.bytes += byte_size(tensor.dtype, element_count(tensor.shape));
  }
  return result;
}

FolderPlan plan_floats(const Source& source, const ConvertOptions& options, bool only_floats) {
  return plan_folder(
      source.stored, source.model, source.weights, source.terms, source.pool,
      {.format = options.format ? std::optional(options.format->usual) : std::nullopt, .only_floats = only_floats});
}

ConvertResult write_folder(const Source& source, const fs::path& folder, const ConvertOptions& options) {
  const FolderPlan plan = plan_floats(source, options, false);
  plan.writer.write(folder, encoded_tensors(plan.tensors, source.pool, options.reporter));
  ConvertResult result = count(plan.tensors);
  if (result.weights_in.contains(DType::u8) || result.weights_in.contains(DType::i32)) {
    // Those hold packed weights, which only the model can count.
    result.weights = 0;
    result.weights_in.clear();
    for (const WeightRequest& request : list_weights(source.model.checkpoint)) {
      result.weights += element_count(request.shape);
      result.weights_in[source.model.checkpoint.tensors.at(request.name).entry.tensor().dtype()] +=
          element_count(request.shape);
    }
  }
  return result;
}

GgufPlan plan_layout(const Source& source, const Reporter& reporter) {
  const Checkpoint& checkpoint = source.model.checkpoint;
  if (source.stored.gguf() != nullptr) return plan_from_gguf(source.stored, checkpoint, source.terms, source.pool);
  GgufPlan plan = plan_from_folder(checkpoint, source.weights, source.terms, source.pool, reporter);
  const SideFiles& files = *source.stored.side_files();
  const fs::path name = is_there(source.model.name) ? fs::canonical(files.path()) : fs::path(source.model.name);
  plan.metadata.set("general.name", (source.location.folder ? name.filename() : name.stem()).string());
  add_text(plan.metadata, source.model, files, reporter);
  if (find_architecture(checkpoint.config).encoder)
    state_encoder(read_encoder_settings(source.stored, reporter), checkpoint.config, plan.metadata);
  return plan;
}

/// In GGUF's layout, for either container that has it.
GgufPlan plan_gguf(const Source& source, const fs::path& path, const ConvertOptions& options) {
  GgufPlan plan = plan_layout(source, options.reporter);
  if (options.revise) {
    options.revise(plan, source.model, source.pool);
  } else if (options.format) {
    choose_formats(plan.tensors, source.model.checkpoint, *options.format, options.reporter,
                   is_apr(path) ? apr_format_for : nullptr);
  }
  if (options.format || options.revise || source.stored.gguf() == nullptr || !source.terms.empty()) {
    const std::map<DType, int64_t> weights_in = count(plan.tensors).weights_in;
    const DType commonest = std::ranges::max_element(weights_in, {}, [](const auto& in) { return in.second; })->first;
    state_format(plan.metadata, options.format.value_or(commonest));
  }
  return plan;
}

GgufPlan plan_adapter(const Source& source, const ConvertOptions& options) {
  GgufPlan plan = plan_gguf_adapter(source.model, source.terms, options.reporter);
  for (SourceTensor& tensor : plan.tensors) tensor.dtype = options.format ? options.format->usual : DType::f32;
  return plan;
}

/// Block formats need the matrices as GGUF arranges them. Otherwise the layout stays the source's.
ConvertResult write_apr_file(const Source& source, const fs::path& path, const ConvertOptions& options) {
  const bool needs_gguf = source.stored.gguf() != nullptr || (options.format && !is_float(options.format->usual));
  const AprPlan plan = needs_gguf ? plan_apr(source.model, plan_gguf(source, path, options), options.reporter)
                                  : plan_apr(source.model, plan_floats(source, options, true), options.reporter);
  ConvertResult result = count(plan.tensors);
  StagedFolder staged(folder_of(path));
  result.header_bytes = write_apr(staged.add(path.filename().string()), plan.metadata,
                                  encoded_tensors(plan.tensors, source.pool, options.reporter)) -
                        result.bytes;
  staged.commit();
  return result;
}

ConvertResult write_gguf_file(const Source& source, const fs::path& path, const ConvertOptions& options) {
  const GgufPlan plan = options.adapter_only ? plan_adapter(source, options) : plan_gguf(source, path, options);
  ConvertResult result = count(plan.tensors);
  const fs::path modelfile = options.ollama ? modelfile_path(path) : "";
  const std::string commands = options.ollama ? modelfile_text(path, source.model.text, options.reporter) : "";

  StagedFolder staged(folder_of(path));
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
  const StoredModel stored(location, HubFiles::all, options.reporter);
  const OpenedModel model = OpenedModel::open(name, stored, options.reporter);
  protect_inputs(model.checkpoint, location, options.adapter, output);
  if (!options.format && !options.revise && !options.adapter_only && !is_copy(model.checkpoint, output, options)) {
    refuse_packed_tensors(model.checkpoint, is_gguf(output));
  }
  if (!options.replace) require_no_model(output);
  const std::shared_ptr<Backend> host = open_device({.device = "cpu", .threads = 1}).backend;
  WeightSurvey weights(model.checkpoint, *host, std::nullopt);
  build_model(model.checkpoint.config, weights);
  weights.report(options.reporter);
  const Terms terms = read_terms(model, options.adapter, options.reporter);
  ThreadPool pool(options.threads > 0 ? options.threads : available_processors());
  const Source source = {location, stored, model, weights, terms, pool};
  if (is_apr(output)) return write_apr_file(source, output, options);
  return is_gguf(output) ? write_gguf_file(source, output, options) : write_folder(source, output, options);
}

}  // namespace treadle

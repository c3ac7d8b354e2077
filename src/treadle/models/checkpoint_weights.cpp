#include "treadle/models/checkpoint_weights.h"

#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/matrix_place.h"

namespace treadle {
namespace {

bool is_smaller(DType a, DType b) { return block_bytes(a) * block_values(b) < block_bytes(b) * block_values(a); }

/// "5 tensors (a, b, c, ...)"
std::string counted(const std::set<std::string>& names, std::string_view noun = "tensor") {
  constexpr int most = 3;
  std::string examples;
  int shown = 0;
  for (auto name = names.begin(); name != names.end() && shown <= most; ++name, ++shown) {
    examples += formatted("{}{:.100}", shown == 0 ? "" : ", ", shown == most ? "..." : *name);
  }
  return formatted("{} {}{} ({})", names.size(), noun, names.size() == 1 ? "" : "s", examples);
}

/// The contiguous host data that a request asks for. Where that is a copy, the file's pages are let go.
Tensor arrange(const StoredTensor& stored, const WeightRequest& request) {
  const Tensor& original = stored.entry.tensor();
  Tensor data = stored.restore ? stored.restore(original) : original;
  if (stored.transposed) data = data.transpose(0, 1);
  if (request.rows) data = data.slice(0, request.rows->begin, request.rows->end);
  if (!data.is_contiguous()) data = copy_transposed(data);
  if (data.storage() != original.storage()) release_pages(original);
  return data;
}

}  // namespace

CheckpointWeights::CheckpointWeights(const Checkpoint& checkpoint, Backend& backend, std::optional<quant::Mix> quantize)
    : checkpoint_(checkpoint), backend_(backend), quantize_(quantize) {}

void CheckpointWeights::divert(Split split, Backend* overflow) {
  split_ = std::move(split);
  overflow_ = overflow;
}

const StoredTensor& CheckpointWeights::find(const WeightRequest& request) const {
  const auto found = checkpoint_.tensors.find(request.name);
  if (found == checkpoint_.tensors.end()) {
    fail(ErrorKind::invalid_data, "{} has no tensor for {}, which its configuration calls for. {}", checkpoint_.source,
         request.name,
         request.name == "lm_head.weight" ? "If the head shares the embedding, set tie_word_embeddings to true."
                                          : "The checkpoint is incomplete, or the configuration is another model's.");
  }
  const StoredTensor& stored = found->second;
  const TensorEntry& entry = stored.entry;
  const Shape expected = stored.transposed ? Shape(request.shape.rbegin(), request.shape.rend()) : request.shape;
  const DType dtype = entry.tensor().dtype();
  if (!is_float(dtype) && !is_quantized(dtype)) {
    fail(ErrorKind::unsupported, "{}: tensor {} holds {} values, but a weight must be in a float or block format.",
         entry.file.string(), entry.name, entry.format);
  }
  if (entry.shape != expected) {
    fail(ErrorKind::invalid_data, "{}: tensor {} is {}, but the configuration in {} calls for {}.", entry.file.string(),
         entry.name, to_string(entry.shape), checkpoint_.config.source(), to_string(expected));
  }
  return stored;
}

std::optional<quant::FormatChoice> CheckpointWeights::choose_format(const WeightRequest& request) const {
  if (!quantize_ || request.use != WeightUse::matrix || request.keeps_format) return std::nullopt;
  return quant::choose_format(*quantize_, place_of(checkpoint_, request.name, request.shape.back()));
}

DType CheckpointWeights::loaded_format(const WeightRequest& request, DType stored) const {
  if (request.use == WeightUse::values) return DType::f32;
  const auto choice = choose_format(request);
  return choice && is_quantized(choice->dtype) && is_smaller(choice->dtype, stored) ? choice->dtype : stored;
}

Tensor CheckpointWeights::load(const WeightRequest& request) {
  const StoredTensor& stored = find(request);
  WeightOptions options = {.use = request.use};
  const DType dtype = stored.entry.tensor().dtype();
  const DType loaded = loaded_format(request, dtype);
  if (request.use == WeightUse::matrix && loaded != dtype) options.quantize = loaded;
  try {
    return (split_.has_moved(request) ? *overflow_ : backend_).load_weight(arrange(stored, request), options);
  } catch (const Error& error) {
    fail(error.kind(), "{}: tensor {}: {}", stored.entry.file.string(), stored.entry.name, error.what());
  }
}

Tensor CheckpointWeights::read(const WeightRequest& request) const { return arrange(find(request), request); }

Tensor CheckpointWeights::constant(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)}, backend_);
}

Tensor WeightSurvey::load(const WeightRequest& request) {
  const TensorEntry& entry = find(request).entry;
  used_.insert(request.name);
  const DType stored = entry.tensor().dtype();
  const DType loaded = loaded_format(request, stored);
  any_quantized_ = any_quantized_ || is_quantized(loaded);
  if (const auto choice = choose_format(request); choice && loaded != choice->wanted) {
    const DType wanted = choice->wanted;
    const std::string action = loaded == stored ? "Keeping the format of" : formatted("Using {} for", name(loaded));
    const std::string reason = is_smaller(wanted, stored) ? formatted("{} needs rows that are a multiple of {}",
                                                                      name(wanted), block_values(wanted))
                                                          : formatted("{} is no smaller", name(wanted));
    exceptions_[{action, reason}].insert(entry.name);
  }

  Shape shape = request.shape;
  if (request.rows) shape[0] = request.rows->end - request.rows->begin;
  // The CPU reads a table's rows straight from the mapped file, whose pages the system can always take back.
  const bool mapped = request.use == WeightUse::table && backend_.name() == "cpu";
  const uint64_t bytes = mapped ? 0 : byte_size(loaded, element_count(shape));
  bytes_ += bytes;
  split_.add(request, bytes);
  return {};
}

void WeightSurvey::report(const Reporter& reporter) const {
  const auto part_of = [](const std::string& name) { return name.substr(0, name.find('.')); };
  std::set<std::string> text_parts;
  for (const std::string& name : used_) text_parts.insert(part_of(name));
  std::set<std::string> unused;
  std::set<std::string> other_parts;
  for (const auto& [name, stored] : checkpoint_.tensors) {
    // Old checkpoints store RoPE's frequencies, which follow from the configuration.
    if (used_.contains(name) || name.ends_with("rotary_emb.inv_freq")) continue;
    if (checkpoint_.multimodal && !text_parts.contains(part_of(name))) {
      other_parts.insert(part_of(name));
    } else {
      unused.insert(stored.entry.name);
    }
  }
  if (!other_parts.empty()) {
    reporter.note(formatted("{} is multimodal. Treadle loads its text model, and leaves {}.", checkpoint_.source,
                            counted(other_parts, "other part")));
  }
  if (!unused.empty()) reporter.note(formatted("{}: the model leaves {} unused.", checkpoint_.source, counted(unused)));
  for (const auto& [text, names] : exceptions_) {
    reporter.note(formatted("{} {}: {}.", text.first, counted(names), text.second));
  }
}

}  // namespace treadle

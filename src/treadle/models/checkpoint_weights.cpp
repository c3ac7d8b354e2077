#include "treadle/models/checkpoint_weights.h"

#include "treadle/base/format.h"
#include "treadle/devices/matrix_bytes.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/matrix_place.h"
#include "treadle/models/packed/packed_matrix.h"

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

RowRange rows_of(const WeightRequest& request) { return request.rows.value_or(RowRange{0, request.shape[0]}); }

/// Names the tensor in whatever `work` throws.
template <class Work>
auto about(const StoredTensor& stored, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: tensor {}: {}", stored.entry.file.string(), stored.entry.name, error.what());
  }
}

/// The contiguous host data that a request asks for. Where that is a copy, the file's pages are let go.
Tensor arrange(const StoredTensor& stored, const WeightRequest& request) {
  if (stored.packed && stored.packed->columns.empty() && request.rows) return stored.packed->blocks(*request.rows);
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
  Backend& backend = split_.has_moved(request) ? *overflow_ : backend_;
  return about(stored, [&] { return backend.load_weight(arrange(stored, request), options); });
}

const PackedMatrix* CheckpointWeights::reordered(const WeightRequest& request) const {
  const PackedMatrix* packed = find(request).packed.get();
  if (packed == nullptr || packed->columns.empty()) return nullptr;
  const int64_t in_own_order = byte_size(loaded_format(request, DType::f32), packed->width);
  return in_own_order < byte_size(packed->dtype, packed->held_width()) ? nullptr : packed;
}

OrderedMatrix CheckpointWeights::load_ordered(const WeightRequest& request) {
  const PackedMatrix* packed = reordered(request);
  if (packed == nullptr) return {.weight = load(request)};
  Backend& backend = split_.has_moved(request) ? *overflow_ : backend_;
  return about(find(request), [&] {
    return OrderedMatrix{.weight = backend.load_weight(packed->blocks(rows_of(request)), {.use = request.use}),
                         .columns = Tensor::from(packed->columns, {packed->layers, packed->held_width()}, backend)};
  });
}

Tensor CheckpointWeights::read(const WeightRequest& request) const {
  const StoredTensor& stored = find(request);
  return about(stored, [&] { return arrange(stored, request); });
}

Tensor CheckpointWeights::constant(const std::vector<float>& values) {
  return Tensor::from(values, {std::ssize(values)}, backend_);
}

Tensor WeightSurvey::load(const WeightRequest& request) {
  const TensorEntry& entry = find(request).entry;
  const DType stored = entry.tensor().dtype();
  const DType loaded = loaded_format(request, stored);
  if (const auto choice = choose_format(request); choice && loaded != choice->wanted) {
    const DType wanted = choice->wanted;
    const std::string action = loaded == stored ? "Keeping the format of" : formatted("Using {} for", name(loaded));
    const std::string reason = is_smaller(wanted, stored) ? formatted("{} needs rows that are a multiple of {}",
                                                                      name(wanted), block_values(wanted))
                                                          : formatted("{} is no smaller", name(wanted));
    exceptions_[{action, reason}].insert(entry.name);
  }
  const PackedMatrix* packed = find(request).packed.get();
  if (packed != nullptr && packed->dtype == DType::f32 && loaded == DType::f32) {
    exceptions_[{"Using f32 for", formatted("{} needs rows that are a multiple of 64", entry.format)}].insert(
        entry.name);
  }
  count(request, loaded, request.shape);
  return {};
}

OrderedMatrix WeightSurvey::load_ordered(const WeightRequest& request) {
  const PackedMatrix* packed = reordered(request);
  if (packed == nullptr) return {.weight = load(request)};
  if (const auto choice = choose_format(request)) {
    exceptions_[{"Keeping the format of", formatted("{} is no smaller", name(choice->dtype))}].insert(
        find(request).entry.name);
  }
  count(request, packed->dtype, {packed->rows, packed->held_width()});
  return {};
}

void WeightSurvey::count(const WeightRequest& request, DType loaded, Shape shape) {
  used_.insert(request.name);
  any_quantized_ = any_quantized_ || is_quantized(loaded);
  if (request.rows) shape[0] = request.rows->end - request.rows->begin;
  // The CPU reads a table's rows straight from the mapped file, whose pages the system can always take back.
  const bool mapped = request.use == WeightUse::table && backend_.name() == "cpu";
  uint64_t bytes = mapped ? 0 : byte_size(loaded, element_count(shape));
  if (!mapped && request.use != WeightUse::values) bytes = matrix_bytes(backend_, loaded, shape);
  bytes_ += bytes;
  split_.add(request, bytes);
}

void WeightSurvey::report(const Reporter& reporter) const {
  const auto part_of = [](const std::string& name) { return name.substr(0, name.find('.')); };
  std::set<std::string> text_parts;
  for (const std::string& name : used_) text_parts.insert(part_of(name));
  std::set<std::string> unused;
  std::set<std::string> other_parts;
  for (const auto& [name, stored] : checkpoint_.tensors) {
    // Old checkpoints store RoPE's frequencies, which follow from the configuration.
    if (used_.contains(name) || stored.is_spare || name.ends_with("rotary_emb.inv_freq")) continue;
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

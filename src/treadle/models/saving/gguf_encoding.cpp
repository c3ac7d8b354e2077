#include "treadle/models/saving/gguf_encoding.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/gguf_names.h"
#include "treadle/models/host_copy.h"
#include "treadle/models/matrix_place.h"
#include "treadle/models/saving/head_importance.h"
#include "treadle/quant/codec.h"
#include "treadle/quant/importance.h"

namespace treadle {
namespace {

/// The values that a worker takes at once: whole blocks of every format, which stay in its cache.
constexpr int64_t run_values = 1 << 14;

constexpr std::pair<std::string_view, int> file_types[] = {
    {"f32", 0},     {"f16", 1},     {"q4_0", 2},    {"q4_1", 3},    {"q8_0", 7},    {"q5_0", 8},
    {"q5_1", 9},    {"q4_k_s", 14}, {"q4_k_m", 15}, {"q4_k", 15},   {"q5_k_s", 16}, {"q5_k_m", 17},
    {"q5_k", 17},   {"q6_k", 18},   {"bf16", 32},   {"mxfp4", 38},  {"q2_k", 10},   {"q3_k_s", 11},
    {"q3_k_m", 12}, {"q3_k", 12},   {"q3_k_l", 13}, {"iq4_nl", 25}, {"iq4_xs", 30}};

/// "blk.0.attn_q.weight, blk.1.attn_q.weight" as "blk.*.attn_q.weight".
std::string kinds_of(const std::vector<std::string>& names) {
  std::vector<std::string> kinds;
  std::string text;
  for (const std::string& name : names) {
    const size_t dot = name.starts_with("blk.") ? name.find('.', 4) : std::string::npos;
    const std::string kind = dot == std::string::npos ? name : "blk.*" + name.substr(dot);
    if (std::ranges::find(kinds, kind) != kinds.end()) continue;
    text += (kinds.empty() ? "" : ", ") + kind;
    kinds.push_back(kind);
  }
  return formatted("{} tensor{} ({})", names.size(), names.size() == 1 ? "" : "s", text);
}

void encode_run(const SourceTensor& tensor, std::span<const float> values, int64_t first, std::byte* bytes) {
  constexpr float past_f16 = 65520;
  if (tensor.dtype == DType::f16 && std::ranges::any_of(values, [](float x) { return std::abs(x) >= past_f16; })) {
    fail(ErrorKind::numeric, "Tensor {} has a value that is too large for f16. Use --quantize bf16.", tensor.name);
  }
  try {
    if (tensor.importance.empty()) return quant::encode(tensor.dtype, values, bytes);
    std::vector<float> importance;  // a run need not be whole rows
    for (size_t column = first % tensor.importance.size(); importance.size() < values.size(); column = 0) {
      importance.insert(importance.end(), tensor.importance.begin() + column, tensor.importance.end());
    }
    quant::encode_weighted(tensor.dtype, values, std::span(importance).first(values.size()), bytes);
  } catch (const Error& error) {
    fail(error.kind(), "Tensor {}: {}", tensor.name, error.what());
  }
}

Tensor encoded(const SourceTensor& tensor, const Tensor& source, ThreadPool& pool) {
  const DType from = source.dtype();
  if (!is_float(from) && !is_quantized(from)) return source;
  const bool is_kept = from == tensor.dtype;
  Tensor target = is_kept ? source.reshape(tensor.shape) : Tensor::on_host({tensor.shape, tensor.dtype});
  pool.for_each((source.count() + run_values - 1) / run_values, [&](int64_t run) {
    const int64_t first = run * run_values;
    std::vector<float> values(std::min(run_values, source.count() - first));
    quant::decode(from, source.host_data() + byte_size(from, first), values);
    require_finite(tensor.name, values, first);
    if (!is_kept) encode_run(tensor, values, first, target.host_data() + byte_size(tensor.dtype, first));
  });
  return target;
}

}  // namespace

void choose_formats(SourceTensors& tensors, const Checkpoint& checkpoint, quant::Mix mix, const Reporter& reporter,
                    DType (*substitute)(const quant::FormatChoice&)) {
  const std::vector<Rename> renames = tensor_renames(find_architecture(checkpoint.config).gguf);
  const bool is_tied = std::ranges::find(tensors, "output.weight", &SourceTensor::name) == tensors.end();
  std::map<std::string, std::vector<std::string>> notes;  // the tensors that each is about
  for (SourceTensor& tensor : tensors) {
    if (!is_matrix(tensor)) continue;
    if (tensor.dtype == DType::mxfp4 && is_quantized(mix.usual) && substitute == nullptr) {
      notes["Keeping mxfp4, which the model was trained in, for"].push_back(tensor.name);
      continue;
    }
    quant::MatrixPlace place =
        place_of(checkpoint, name_from_gguf(tensor.name, renames).value_or(tensor.name), tensor.shape.back());
    if (place.role == quant::Role::head && tensor.name != (is_tied ? "token_embd.weight" : "output.weight")) {
      place.role = quant::Role::other;
    }
    quant::FormatChoice choice = quant::choose_format(mix, place);
    const bool rows_fit = !choice.is_fallback();
    if (substitute != nullptr) choice.dtype = substitute(choice);
    if (rows_fit && choice.is_fallback()) {
      notes[formatted("The container has no {}. Using {} for", name(choice.wanted), name(choice.dtype))].push_back(
          tensor.name);
    } else if (choice.is_fallback()) {
      notes[formatted("{} needs rows that are a multiple of {}. Using {} for", name(choice.wanted),
                      block_values(choice.wanted), name(choice.dtype))]
          .push_back(tensor.name);
    }
    if (is_quantized(tensor.dtype) && is_quantized(choice.dtype) && choice.dtype != tensor.dtype) {
      notes["A 16-bit source would give a closer model than quantizing again does, for"].push_back(tensor.name);
    }
    tensor.dtype = choice.dtype;
  }
  weigh_head(tensors);
  for (const auto& [text, names] : notes) reporter.note(formatted("{} {}.", text, kinds_of(names)));
}

void state_format(GgufMetadata& metadata, quant::Mix mix) {
  metadata.erase_starting_with("quantize.");  // how the source was calibrated
  for (const auto& [format, id] : file_types) {
    if (format == quant::mix_name(mix)) metadata.set("general.file_type", id);
  }
  metadata.set("general.quantization_version", 2);
}

void require_finite(const std::string& tensor, std::span<const float> values, int64_t first) {
  const auto found = std::ranges::find_if(values, [](float value) { return !std::isfinite(value); });
  if (found == values.end()) return;
  fail(ErrorKind::numeric,
       "Tensor {} holds {} at index {}, but a weight must be finite. The model or its adapter is damaged, or its "
       "training diverged.",
       tensor, *found, with_commas(first + (found - values.begin())));
}

std::vector<OutgoingTensor> encoded_tensors(const SourceTensors& tensors, ThreadPool& pool, const Reporter& reporter) {
  struct State {
    Progress progress = {.label = "Writing"};
    Tensor held;  // the last source, while it is written straight from its file
  };
  const auto state = std::make_shared<State>();
  std::vector<OutgoingTensor> outgoing;
  for (const SourceTensor& tensor : tensors) {
    const int64_t bytes = byte_size(tensor.dtype, element_count(tensor.shape));
    state->progress.total += bytes;
    const auto fetch = [state, bytes, &tensor, &pool, &reporter] {
      if (state->held.defined()) release_pages(std::exchange(state->held, {}));
      state->held = tensor.read();
      Tensor values = encoded(tensor, state->held, pool);
      state->progress.done += bytes;
      reporter.progress(state->progress);
      return values;
    };
    outgoing.push_back({.name = tensor.name, .spec = {tensor.shape, tensor.dtype}, .fetch = fetch});
  }
  return outgoing;
}

int64_t write_encoded(AtomicFile& file, const GgufPlan& plan, ThreadPool& pool, const Reporter& reporter) {
  return write_gguf(file, plan.metadata, encoded_tensors(plan.tensors, pool, reporter));
}

}  // namespace treadle

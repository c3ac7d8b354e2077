#include "treadle/compress/layer_walk.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/models/host_copy.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/linear_gradient.h"
#include "treadle/ops/reduce/softmax.h"
#include "treadle/ops/training/overwrite.h"
#include "treadle/quant/codec.h"

namespace treadle::compress {
namespace {

void require_rows(const std::vector<int32_t>& ids, const Matrix& table) {
  for (const int32_t id : ids) {
    if (id >= 0 && id < table.rows()) continue;
    fail(ErrorKind::invalid_data,
         "The calibration text has token {}, but {} has {} rows. The tokenizer is another model's.", id,
         table.request.name, table.rows());
  }
}

/// The cross-entropy's gradient in the head's products.
Tensor head_gradient(const Tensor& products, std::span<const int32_t> targets, const LogitScales& logits) {
  const Tensor squashed = logits.cap > 0 ? tanh(products * (logits.scale / logits.cap)) : Tensor();
  const Tensor misses = softmax(squashed.defined() ? squashed * logits.cap : products * logits.scale);
  auto* values = reinterpret_cast<float*>(misses.host_data());
  for (int64_t row = 0; row < std::ssize(targets); ++row) values[row * misses.size(1) + targets[row]] -= 1;
  return squashed.defined() ? misses * (1 - squashed * squashed) * logits.scale : misses * logits.scale;
}

}  // namespace

LayerWalk::LayerWalk(const LazyModel& model, const Packs& packs, Direction direction, std::function<void()> on_pack)
    : model_(model), on_pack_(std::move(on_pack)), places_(packs.size()) {
  for (const train::Pack& pack : packs) scripts_.push_back(record_script(model, pack, direction));
}

int LayerWalk::advance(const Observer& observe) {
  const int layer = scripts_[0][places_[0]].layer;
  for (size_t pack = 0; pack < scripts_.size(); ++pack) {
    Script& script = scripts_[pack];
    for (size_t& at = places_[pack]; at < script.size() && script[at].layer == layer; ++at)
      perform(script[at], observe);
    on_pack_();
  }
  model_.unload();
  head_ = {};
  spare_.clear();
  return layer;
}

void LayerWalk::perform(Action& action, const Observer& observe) {
  const Node& node = action.step.node;
  if (action.runs && action.use && node.op->name == "linear_cross_entropy") {
    pass_head_backward(node, *action.use, observe);
  } else if (action.use) {
    observe(*action.use);
  }
  if (action.runs && node.op->name != "linear_cross_entropy") {
    for (const Tensor& output : node.outputs) allocate(output);
    if (const Matrix* table = node.op->name == "embedding" ? model_.matrix_of(node.inputs[0]) : nullptr) {
      look_up(node, *table);
    } else {
      for (const Tensor& input : node.inputs) {
        if (const Matrix* matrix = model_.matrix_of(input)) model_.make_resident(*matrix);
      }
      for (const Tensor& workspace : action.step.kernel->workspaces) allocate(workspace);
      model_.backend().compile({&action.step, 1})->run();
      for (const Tensor& workspace : action.step.kernel->workspaces) release(*workspace.storage());
    }
  }
  for (Storage* storage : action.frees) release(*storage);
}

void LayerWalk::look_up(const Node& node, const Matrix& table) const {
  const Tensor stored = model_.values(table);
  const std::vector<int32_t> ids = node.inputs[1].read<int32_t>();
  require_rows(ids, table);
  const int64_t width = table.width();
  auto* row = reinterpret_cast<float*>(node.outputs[0].host_data());
  for (const int32_t id : ids) {
    quant::decode(stored.dtype(), stored.host_data() + byte_size(stored.dtype(), id * width), {row, row + width});
    row += width;
  }
  release_pages(stored);
}

// The op itself would keep the logits' gradient to itself.
void LayerWalk::pass_head_backward(const Node& node, const Use& use, const Observer& observe) {
  constexpr int64_t chunk_rows = 96;
  if (!head_.defined()) head_ = model_.backend().load_weight(model_.values(*use.matrix), {.use = WeightUse::matrix});
  const std::vector<int32_t> targets = node.inputs[2].read<int32_t>();
  require_rows(targets, *use.matrix);
  const Tensor& input_gradient = node.outputs[1];
  allocate(input_gradient);
  for (int64_t first = 0; first < use.x.size(0); first += chunk_rows) {
    const int64_t end = std::min(use.x.size(0), first + chunk_rows);
    Use chunk = use;
    chunk.x = use.x.slice(0, first, end);
    chunk.gradient = head_gradient(linear(chunk.x, head_), std::span(targets).subspan(first, end - first),
                                   node.get<LinearCrossEntropyAttributes>().logits);
    observe(chunk);
    overwrite(input_gradient.slice(0, first, end), linear_input_gradient(chunk.gradient, head_));
  }
}

void LayerWalk::allocate(const Tensor& tensor) {
  Storage& storage = *tensor.storage();
  const auto found = spare_.lower_bound(storage.size);
  const bool fits = found != spare_.end() && found->first <= storage.size + storage.size / 4;
  storage.buffer = fits ? std::move(spare_.extract(found).mapped()) : model_.backend().allocate(storage.size);
}

void LayerWalk::release(Storage& storage) {
  if (!storage.buffer) return;
  const size_t size = storage.buffer->size();
  spare_.emplace(size, std::exchange(storage.buffer, nullptr));
}

}  // namespace treadle::compress

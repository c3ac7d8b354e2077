// Writing the tape.
#include "treadle/core/tape.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/backend.h"

namespace treadle {
namespace tape {
namespace {

// Marks in Storage::version, above any count.
constexpr uint64_t stand_in_mark = uint64_t{1} << 63;
constexpr uint64_t superseded_mark = uint64_t{1} << 62;

thread_local bool taping = true;
thread_local std::string_view running_rule;
thread_local Reads* watcher = nullptr;
const Arithmetic* lent_arithmetic = nullptr;

std::shared_ptr<GradientNode> node_for(const Tensor& x, uint64_t time) {
  auto node = std::make_shared<GradientNode>();
  node->spec = gradient_spec(x);
  node->backend = x.backend().shared_from_this();
  node->time = time;
  return node;
}

/// A changed tensor is an error only if the rule reads it, so the rule gets a stand-in, which dispatch refuses.
void replace_changed(std::vector<Tensor>& tensors, const std::vector<uint64_t>& versions) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    Tensor& x = tensors[i];
    if (!x.defined() || x.storage()->version == versions[i]) continue;
    x = Tensor::unplaced({x.shape(), x.dtype()}, x.backend());
    x.storage()->version = stand_in_mark;
  }
}

/// What an op keeps for its rule. The tensors have no nodes.
struct Saved {
  std::string_view name;
  Node node;
  std::vector<uint64_t> input_versions;
  std::vector<uint64_t> output_versions;
  GradientRule rule;

  std::vector<Tensor> operator()(std::vector<Tensor> output_gradients, const std::vector<bool>& needed) const {
    static const auto wanted = std::make_shared<GradientNode>();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const Tensor& y = node.outputs[i];
      Tensor& gradient = output_gradients[i];
      if (!y.defined() || !carries_gradient(y.dtype())) continue;
      gradient = dense(gradient.defined() ? gradient : zeros_view(gradient_spec(y), y.backend()));
    }
    Node shown = node;
    replace_changed(shown.inputs, input_versions);
    replace_changed(shown.outputs, output_versions);
    for (size_t i = 0; i < needed.size(); ++i) {
      if (needed[i]) shown.inputs[i] = shown.inputs[i].with_gradient_node(wanted);
    }
    const std::string_view outer = std::exchange(running_rule, name);
    std::vector<Tensor> results = rule(shown, output_gradients);
    running_rule = outer;
    return results;
  }
};

}  // namespace

uint64_t now() {
  static std::atomic<uint64_t> clock = 0;
  return ++clock;
}

bool is_on() { return taping; }

Resumed::Resumed() { taping = true; }

bool carries_gradient(DType dtype) {
  return is_float(dtype) || is_quantized(dtype) || dtype == DType::f64 || dtype == DType::c64 || dtype == DType::c128;
}

TensorSpec gradient_spec(const Tensor& x) {
  const bool own = x.dtype() == DType::f64 || x.dtype() == DType::c64 || x.dtype() == DType::c128;
  return {x.shape(), own ? x.dtype() : DType::f32};
}

Tensor dense(const Tensor& x) { return x.is_contiguous() ? x : arithmetic().copy(x); }

Tensor zeros_view(const TensorSpec& spec, Backend& backend) {
  return Tensor::zeros({{}, spec.dtype}, backend).broadcast_to(spec.shape);
}

std::vector<Tensor> record(Entry entry, std::vector<Tensor> outputs) {
  entry.outputs = outputs.size();
  entry.time = now();
  const auto shared = std::make_shared<Entry>(std::move(entry));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].defined() || !carries_gradient(outputs[i].dtype())) continue;
    auto node = node_for(outputs[i], shared->time);
    node->entry = shared;
    node->output = i;
    outputs[i] = outputs[i].with_gradient_node(std::move(node));
  }
  return outputs;
}

Tensor record_view(std::string_view name, const Tensor& source, Tensor view, std::function<Tensor(const Tensor&)> undo,
                   std::optional<Place> slice) {
  if (!taping || !source.requires_gradient()) return view.detach();
  const auto rule = [undo = std::move(undo)](const std::vector<Tensor>& gradient, const std::vector<bool>&) {
    return std::vector{undo(gradient[0])};
  };
  return record({.name = name, .sources = {source.gradient_node()}, .rule = rule, .is_view = true, .slice = slice},
                {std::move(view)})[0];
}

std::vector<uint64_t> versions_of(const std::vector<Tensor>& tensors) {
  std::vector<uint64_t> versions;
  for (const Tensor& x : tensors) versions.push_back(x.defined() ? x.storage()->version : 0);
  return versions;
}

std::vector<Tensor> record_node(std::string_view name, Node node, std::vector<uint64_t> input_versions,
                                GradientRule rule) {
  Entry entry{.name = name};
  for (Tensor& x : node.inputs) {
    entry.sources.push_back(x.gradient_node());
    x = x.detach();
  }
  for (Tensor& y : node.outputs) y = y.detach();
  std::vector<Tensor> outputs = node.outputs;
  entry.rule = Saved{name, std::move(node), std::move(input_versions), versions_of(outputs), std::move(rule)};
  return record(std::move(entry), std::move(outputs));
}

void supersede(const Tensor& tensor) { tensor.storage()->version |= superseded_mark; }

void check_reads(std::string_view reader, const std::vector<Tensor>& tensors) {
  for (const Tensor& x : tensors) {
    if (!x.defined()) continue;
    const uint64_t version = x.storage()->version;
    if ((version & stand_in_mark) != 0) {
      fail(ErrorKind::invalid_argument,
           "{}: its gradient needs {}, which was changed in place after it was saved. Change a copy, or change it "
           "after the backward pass.",
           running_rule, to_string(x));
    }
    if ((version & superseded_mark) != 0 && taping) {
      fail(ErrorKind::invalid_argument,
           "{}: taped values were put into {} through another Tensor. Use that one, which has their gradient.", reader,
           to_string(x));
    }
    if (watcher != nullptr) watcher->note(x);
  }
}

void Reads::watch(const std::function<void()>& body, const Reads* earlier) {
  earlier_ = earlier;
  outer_ = std::exchange(watcher, this);
  try {
    body();
  } catch (...) {
    watcher = outer_;
    throw;
  }
  watcher = outer_;
}

void Reads::note(const Tensor& tensor) {
  const Storage* storage = tensor.storage().get();
  if (storage->size == 0 || !versions_.try_emplace(storage, tensor.storage(), storage->version).second) return;
  if (outer_ != nullptr) outer_->note(tensor);
  if (earlier_ == nullptr) return;
  const auto then = earlier_->versions_.find(storage);
  if (then == earlier_->versions_.end() || then->second.second == storage->version) return;
  fail(ErrorKind::invalid_argument,
       "recompute: the function reads {}, which was changed in place after it first ran. Change a copy, or change it "
       "after the backward pass.",
       to_string(tensor));
}

bool lend_arithmetic(const Arithmetic& lent) {
  lent_arithmetic = &lent;
  return true;
}

const Arithmetic& arithmetic() {
  if (lent_arithmetic == nullptr) fail(ErrorKind::unsupported, "Gradients need the library treadle_ops. Link it.");
  return *lent_arithmetic;
}

}  // namespace tape

// A chain of a million ops must not unwind on the stack: the outermost destructor frees the entries one by one.
GradientNode::~GradientNode() {
  thread_local std::vector<std::shared_ptr<tape::Entry>>* waiting = nullptr;
  if (entry == nullptr) return;
  if (waiting != nullptr) {
    waiting->push_back(std::move(entry));
    return;
  }
  std::vector<std::shared_ptr<tape::Entry>> entries;
  waiting = &entries;
  entry.reset();
  while (!entries.empty()) {
    const std::shared_ptr<tape::Entry> last = std::move(entries.back());
    entries.pop_back();
  }
  waiting = nullptr;
}

Tensor make_parameter(const Tensor& values) {
  if (!values.defined() || !tape::carries_gradient(values.dtype()) || is_quantized(values.dtype()) ||
      values.layout() != Layout::plain) {
    fail(ErrorKind::invalid_argument, "make_parameter: the values are {} but must be floats, and not repacked.",
         to_string(values));
  }
  return values.with_gradient_node(tape::node_for(values, tape::now()));
}

bool is_parameter(const Tensor& tensor) { return tensor.requires_gradient() && !tensor.gradient_node()->entry; }

NoGradient::NoGradient() : outer_(std::exchange(tape::taping, false)) {}
NoGradient::~NoGradient() { tape::taping = outer_; }

bool is_taped(const std::vector<Tensor>& inputs) {
  return tape::is_on() && std::ranges::any_of(inputs, &Tensor::requires_gradient);
}

std::vector<Tensor> with_gradient(std::string_view name, Node node, GradientRule rule) {
  if (!is_taped(node.inputs)) return node.outputs;
  std::vector<uint64_t> versions = tape::versions_of(node.inputs);
  return tape::record_node(name, std::move(node), std::move(versions), std::move(rule));
}

}  // namespace treadle

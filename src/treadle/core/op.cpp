#include "treadle/core/op.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/backend.h"
#include "treadle/core/recording.h"
#include "treadle/core/tape.h"
#include "treadle/quant/dtype_kinds.h"

namespace treadle {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string_view, Op> ops;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

Backend& common_backend(const Node& node) {
  Backend* backend = nullptr;
  for (const Tensor& input : node.inputs) {
    if (!input.defined()) continue;
    Backend* own = input.storage()->backend.get();
    if (own == nullptr) {
      fail(ErrorKind::invalid_argument, "{}: {} is host data. Move it to a device with `to`.", node.op->name,
           to_string(input));
    }
    if (backend != nullptr && own != backend) {
      fail(ErrorKind::invalid_argument, "{}: its inputs are on two devices, {} and {}. Move them with `to`.",
           node.op->name, backend->description(), own->description());
    }
    backend = own;
  }
  if (backend == nullptr) fail(ErrorKind::invalid_argument, "{}: no input is defined.", node.op->name);
  return *backend;
}

void require_writable(const Node& node) {
  for (const int index : node.op->writes) {
    const Tensor& input = node.inputs.at(index);
    const auto* host = input.defined() ? dynamic_cast<const HostBuffer*>(input.storage()->buffer.get()) : nullptr;
    if (host != nullptr && !host->writable()) {
      fail(ErrorKind::invalid_argument, "{}: {} is part of a file and cannot be written.", node.op->name,
           to_string(input));
    }
  }
}

[[noreturn]] void fail_without_kernel(const Node& node, const Backend& backend) {
  std::string inputs;
  for (const Tensor& input : node.inputs) {
    if (!input.defined()) continue;
    inputs += (inputs.empty() ? "" : ", ") + to_string(input) + (input.layout() == Layout::plain ? "" : " (repacked)");
  }
  if (!node.outputs.empty() && is_numerics_only(node.outputs[0].dtype())) {
    inputs += formatted(" that gives {}", name(node.outputs[0].dtype()));
  }
  fail(ErrorKind::unsupported, "{}: the {} backend has no kernel for {}.", node.op->name, backend.name(), inputs);
}

/// The system lends the host any amount of memory, and ends the process that then uses too much of it.
void require_memory(const Step& step, const Backend& backend) {
  constexpr uint64_t worth_asking = 256 << 20;
  uint64_t bytes = 0;
  for (const Tensor& output : step.node.outputs) bytes += output.storage()->size;
  for (const Tensor& workspace : step.kernel->workspaces) bytes += workspace.storage()->size;
  if (bytes < worth_asking || backend.name() != "cpu" || step.node.outputs.empty()) return;
  if (const uint64_t free = backend.free_memory(); bytes > free) {
    fail(ErrorKind::limit, "{}: the result, {}, needs {} of memory, but {} are free. Work on smaller parts.",
         step.node.op->name, to_string(step.node.outputs[0]), readable_bytes(bytes), readable_bytes(free));
  }
}

void run_now(Step step, Backend& backend) {
  for (const Tensor& input : step.node.inputs) {
    if (input.defined() && !input.storage()->buffer) {
      fail(ErrorKind::invalid_argument, "{}: {} belongs to a capture that did not finish.", step.node.op->name,
           to_string(input));
    }
  }
  require_memory(step, backend);
  for (const auto* tensors : {&step.node.outputs, &step.kernel->workspaces}) {
    for (const Tensor& tensor : *tensors) tensor.storage()->buffer = backend.allocate(tensor.storage()->size);
  }
  backend.compile({&step, 1})->run();
}

std::vector<Tensor> compute(Node node) {
  Backend& backend = common_backend(node);
  std::unique_ptr<Kernel> kernel = backend.prepare(node);
  if (!kernel) {
    if (node.op->expand == nullptr) fail_without_kernel(node, backend);
    return node.op->expand(node);
  }
  for (const int index : node.op->writes) {
    if (node.inputs[index].defined()) ++node.inputs[index].storage()->version;
  }
  std::vector<Tensor> outputs = node.outputs;
  Step step{.node = std::move(node), .kernel = std::move(kernel)};
  if (Recording* recording = Recording::current()) {
    recording->add(std::move(step), backend);
  } else {
    run_now(std::move(step), backend);
  }
  return outputs;
}

/// So that neither a kernel's views nor a program's steps hold on to the tape.
Node detached(Node node) {
  for (Tensor& input : node.inputs) input = input.detach();
  return node;
}

std::vector<Tensor> compute_taped(Node node) {
  const Op& op = *node.op;
  const bool writes_taped = std::ranges::any_of(op.writes, [&](int i) { return node.inputs[i].requires_gradient(); });
  if (writes_taped || node.outputs.empty()) {
    fail(ErrorKind::unsupported,
         "{}: it writes in place, which the tape cannot follow. Run it under a NoGradient, or detach its inputs.",
         op.name);
  }
  if (op.gradient == nullptr) {
    if (op.expand == nullptr) {
      fail(ErrorKind::unsupported, "{}: it has no gradient. Run it under a NoGradient, or detach its inputs.", op.name);
    }
    std::vector<Tensor> outputs = op.expand(node);
    tape::check_reads(op.name, outputs);
    return outputs;
  }
  std::vector<uint64_t> versions = tape::versions_of(node.inputs);
  node.outputs = compute(detached(node));
  return tape::record_node(op.name, std::move(node), std::move(versions), op.gradient);
}

}  // namespace

const Op& register_op(Op op) {
  const std::scoped_lock lock(registry().mutex);
  if (op.name.empty() || op.infer == nullptr) fail(ErrorKind::invalid_argument, "An op needs a name and `infer`.");
  const std::string_view name = op.name;
  const auto [entry, added] = registry().ops.emplace(name, std::move(op));
  if (!added) fail(ErrorKind::invalid_argument, "An op named {} is already registered.", name);
  return entry->second;
}

std::vector<const Op*> registered_ops() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<const Op*> ops;
  for (const auto& [name, op] : registry().ops) ops.push_back(&op);
  return ops;
}

Node make_node(const Op& op, std::vector<Tensor> inputs, std::any attributes) {
  Node node{.op = &op, .inputs = std::move(inputs), .attributes = std::move(attributes)};
  Backend& backend = common_backend(node);
  for (TensorSpec& spec : op.infer(node)) node.outputs.push_back(Tensor::unplaced(std::move(spec), backend));
  require_writable(node);
  return node;
}

std::vector<Tensor> dispatch(const Op& op, std::vector<Tensor> inputs, std::any attributes) {
  tape::check_reads(op.name, inputs);
  Node node = make_node(op, std::move(inputs), std::move(attributes));
  if (std::ranges::none_of(node.inputs, &Tensor::requires_gradient)) return compute(std::move(node));
  const auto carries = [](const Tensor& y) { return tape::carries_gradient(y.dtype()); };
  if (tape::is_on() && (!op.writes.empty() || std::ranges::any_of(node.outputs, carries))) {
    return compute_taped(std::move(node));
  }
  return compute(detached(std::move(node)));
}

Cost cost_of(const Node& node) {
  if (node.op->cost != nullptr) return node.op->cost(node);
  Cost cost;
  for (const Tensor& input : node.inputs) cost.bytes += input.defined() ? static_cast<double>(input.bytes()) : 0;
  for (const Tensor& output : node.outputs) {
    cost.bytes += static_cast<double>(output.bytes());
    cost.operations += static_cast<double>(output.count());
  }
  return cost;
}

}  // namespace treadle

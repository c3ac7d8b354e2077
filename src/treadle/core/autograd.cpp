#include "treadle/core/autograd.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/tape.h"

namespace treadle {
namespace {

/// The outputs' own gradients, with which a pass begins.
std::vector<Tensor> seeds_for(std::string_view caller, const std::vector<Tensor>& outputs,
                              const BackwardOptions& options) {
  const std::vector<Tensor>& given = options.output_gradients;
  if (!given.empty() && given.size() != outputs.size()) {
    fail(ErrorKind::invalid_argument, "{}: there are {} outputs but {} output gradients.", caller, outputs.size(),
         given.size());
  }
  tape::check_reads(caller, outputs);
  if (!options.allow_unused && std::ranges::none_of(outputs, &Tensor::requires_gradient)) {
    fail(ErrorKind::invalid_argument,
         "{}: the loss depends on no parameter. Use `make_parameter`, and compute it outside any NoGradient.", caller);
  }
  std::vector<Tensor> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& y = outputs[i];
    if (given.empty() && y.count() != 1) {
      fail(ErrorKind::invalid_argument, "{}: the loss is {} but must be one value. Sum it, or give `output_gradients`.",
           caller, to_string(y));
    }
    const Tensor seed = given.empty() ? Tensor::from<float>({1}, y.shape(), y.backend()) : given[i].detach();
    if (!seed.defined() || seed.shape() != y.shape()) {
      fail(ErrorKind::invalid_argument, "{}: an output is {} but its gradient is {}.", caller, to_string(y),
           to_string(seed));
    }
    seeds.push_back(tape::arithmetic().reduce_to(seed, tape::gradient_spec(y)));
  }
  return seeds;
}

const Tensor& sum_of(GradientNode& parameter) {
  if (!parameter.sum.defined()) parameter.sum = Tensor::zeros(parameter.spec, *parameter.backend);
  return parameter.sum;
}

/// A function that ran once, and what its second run must find the same.
struct Recomputation {
  TensorFunction function;
  std::vector<Tensor> inputs;
  uint64_t since = tape::now();
  tape::Reads reads;
  std::vector<const GradientNode*> sources;

  /// The taped values from outside that `outputs` depend on.
  std::vector<std::shared_ptr<GradientNode>> sources_of(const std::vector<Tensor>& outputs) const {
    auto nodes = tape::reach(outputs, since);
    std::erase_if(nodes, [&](const auto& node) { return node->entry != nullptr && node->time >= since; });
    return nodes;
  }

  std::vector<Tensor> run_again() const {
    const tape::Resumed taped;
    std::vector<Tensor> outputs;
    tape::Reads().watch([&] { outputs = function(inputs); }, &reads);
    return outputs;
  }

  std::vector<Tensor> operator()(const std::vector<Tensor>& output_gradients, const std::vector<bool>& needed) const {
    const std::vector<Tensor> outputs = run_again();
    const auto again = sources_of(outputs);
    if (outputs.size() != output_gradients.size() ||
        !std::ranges::equal(again, sources, {}, &std::shared_ptr<GradientNode>::get)) {
      fail(ErrorKind::invalid_argument,
           "recompute: the function used other tensors the second time. It must do the same on every call.");
    }
    std::unordered_map<const GradientNode*, Tensor> found;
    for (size_t i = 0; i < sources.size(); ++i) {
      if (needed[i]) found[sources[i]];
    }
    tape::run(outputs, output_gradients,
              {.wants = [&](const GradientNode& node) { return found.contains(&node); },
               .deliver = [&](GradientNode& node, const Tensor& gradient, bool) { found[&node] = gradient; },
               .since = since});
    std::vector<Tensor> results;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Tensor& gradient = found[sources[i]];  // undefined where only an unused output depends on it
      results.push_back(gradient.defined() || !needed[i] ? gradient
                                                         : tape::zeros_view(again[i]->spec, *again[i]->backend));
    }
    return results;
  }
};

}  // namespace

std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& inputs, const BackwardOptions& options) {
  return joint_gradients({loss}, inputs, options);
}

std::vector<Tensor> joint_gradients(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                    const BackwardOptions& options) {
  const std::vector<Tensor> seeds = seeds_for("gradients", outputs, options);
  std::unordered_map<const GradientNode*, Tensor> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].requires_gradient()) {
      fail(ErrorKind::invalid_argument, "gradients: input {}, {}, is not taped. Make it with `make_parameter`.", i + 1,
           to_string(inputs[i]));
    }
    found[inputs[i].gradient_node().get()];
  }
  const auto deliver = [&](GradientNode& node, const Tensor& gradient, bool owned) {
    found[&node] = owned ? tape::dense(gradient) : tape::arithmetic().copy(gradient);
    if (options.on_gradient) options.on_gradient(&node, found[&node]);
  };
  const auto wants = [&](const GradientNode& node) { return found.contains(&node); };
  tape::run(outputs, seeds, {.wants = wants, .deliver = deliver, .keep_tape = options.keep_tape});

  const NoGradient untaped;
  std::vector<Tensor> results;
  for (size_t i = 0; i < inputs.size(); ++i) {
    GradientNode& node = *inputs[i].gradient_node();
    if (!found[&node].defined() && !options.allow_unused) {
      fail(ErrorKind::invalid_argument,
           "gradients: the loss does not depend on input {}, {}. Leave it out, or set `allow_unused`.", i + 1,
           to_string(inputs[i]));
    }
    if (!found[&node].defined()) deliver(node, tape::zeros_view(node.spec, *node.backend), false);
    results.push_back(found[&node]);
  }
  return results;
}

void backward(const Tensor& loss, const BackwardOptions& options) {
  const auto deliver = [&](GradientNode& node, const Tensor& gradient, bool) {
    tape::arithmetic().accumulate(sum_of(node), gradient);
    if (options.on_gradient) options.on_gradient(&node, node.sum);
  };
  const auto wants = [](const GradientNode& node) { return node.entry == nullptr; };
  tape::run({loss}, seeds_for("backward", {loss}, options),
            {.wants = wants, .deliver = deliver, .keep_tape = options.keep_tape});
}

Tensor gradient_of(const Tensor& parameter) {
  if (!is_parameter(parameter)) {
    fail(ErrorKind::invalid_argument, "gradient_of: {} is not a parameter. Ask `gradients` for it.",
         to_string(parameter));
  }
  return sum_of(*parameter.gradient_node());
}

void clear_gradient(const Tensor& parameter) { tape::arithmetic().clear(gradient_of(parameter)); }

// The first run is taped too, and its tape dropped: that finds what the function captures, and gives both runs the
// same kernels.
std::vector<Tensor> recompute(TensorFunction function, const std::vector<Tensor>& inputs) {
  if (!tape::is_on()) return function(inputs);
  Recomputation recomputation{.function = std::move(function), .inputs = inputs};
  std::vector<Tensor> outputs;
  recomputation.reads.watch([&] { outputs = recomputation.function(inputs); });
  tape::Entry entry{.name = "recompute", .sources = recomputation.sources_of(outputs)};
  if (entry.sources.empty()) return outputs;
  for (const auto& source : entry.sources) recomputation.sources.push_back(source.get());
  entry.rule = std::move(recomputation);
  const std::vector<Tensor> taped = tape::record(std::move(entry), outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].requires_gradient()) outputs[i] = taped[i];
  }
  return outputs;
}

}  // namespace treadle

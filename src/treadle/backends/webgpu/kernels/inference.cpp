#include <algorithm>

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/ops/inference/mask_logits.h"

namespace treadle::webgpu {
namespace {

/// One workgroup reads a whole row of the vocabulary.
int threads_for(int64_t vocabulary, const Kernel& kernel) {
  if (vocabulary <= 4096) return 64;
  return static_cast<int>(std::bit_floor<unsigned>(std::min(kernel.properties().most_threads, 1024)));
}

}  // namespace

bool philox_kernel(const Node& node, Kernel& kernel) {
  const int64_t count = node.inputs[0].size(0);
  kernel.add(Dispatch("philox")
                 .tensor("keys", node.inputs[0], "u32")
                 .tensor("counters", node.inputs[1], "u32")
                 .tensor("words", node.outputs[0], "vec4u")
                 .tensor("draws", node.outputs[1], "vec4f")
                 .number("count", count)
                 .threads(count));
  return true;
}

bool sample_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  const Tensor& logits = in[0];
  if (!is_plain(node) || logits.size(1) > 1 << 24) return false;  // it counts in floats
  const bool draws = node.op->name == "sample";
  kernel.add(Dispatch("sample", threads_for(logits.size(1), kernel))
                 .constant("PROBABILITIES", !draws)
                 .tensor("logits", logits)
                 .tensor("temperatures", kernel.dense(in[1]))
                 .tensor("top_k", kernel.dense(in[2]))
                 .tensor("top_p", kernel.dense(in[3]))
                 .tensor("min_p", kernel.dense(in[4]))
                 .tensor("draws", draws ? kernel.dense(in[5]) : Tensor())
                 .tensor("y", node.outputs[0])
                 .number("vocabulary", logits.size(1))
                 .number("row_step", logits.strides()[0])
                 .number("step", logits.strides()[1])
                 .groups(logits.size(0)));
  return true;
}

bool verify_draft_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const std::vector<Tensor>& in = node.inputs;
  const Tensor& drafted = in[2];
  kernel.add(Dispatch("verify_draft", threads_for(drafted.size(2), kernel))
                 .tensor("tokens", kernel.dense(in[0]))
                 .tensor("lengths", kernel.dense(in[1]), "u32")
                 .tensor("drafted", drafted)
                 .tensor("wanted", in[3])
                 .tensor("keys", kernel.dense(in[4]), "u32")
                 .tensor("positions", kernel.dense(in[5]), "u32")
                 .tensor("accepted", node.outputs[0])
                 .tensor("following", node.outputs[1])
                 .number("most", drafted.size(1))
                 .number("vocabulary", drafted.size(2))
                 .fault("outside", "verify_draft: token {0} is outside a vocabulary of {1}.")
                 .groups(drafted.size(0)));
  return true;
}

bool expected_tokens_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const Tensor& y = node.outputs[0];
  kernel.add(
      Dispatch("expected_tokens").tensor("rates", node.inputs[0]).tensor("y", y).lines(node.inputs).threads(y.count()));
  return true;
}

bool mask_logits_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  kernel.add(Dispatch("mask_logits")
                 .tensor("logits", node.inputs[0])
                 .tensor("masks", node.inputs[1], "u32")
                 .tensor("y", node.outputs[0])
                 .real("masked", masked_logit)
                 .lines(node.inputs)
                 .threads(node.outputs[0].count()));
  return true;
}

bool adjust_logits_kernel(const Node& node, Kernel& kernel) {
  const std::vector<Tensor>& in = node.inputs;
  if (!is_plain(node)) return false;
  add_copy(kernel, in[0], node.outputs[0]);
  kernel.add(Dispatch("adjust_logits")
                 .tensor("ids", kernel.dense(in[1]), "u32")
                 .tensor("biases", kernel.dense(in[2]))
                 .tensor("prompt_counts", kernel.dense(in[3]))
                 .tensor("output_counts", kernel.dense(in[4]))
                 .tensor("penalties", kernel.dense(in[5]))
                 .tensor("y", node.outputs[0])
                 .number("vocabulary", in[0].size(1))
                 .number("entries", in[1].size(1))
                 .number("count", in[1].count())
                 .threads(in[1].count()));
  return true;
}

}  // namespace treadle::webgpu

// Reverse-mode gradients. Ops on a parameter, and on what is computed from one, are noted on a tape, eagerly and inside
// a capture alike. See docs/autograd.md.
//
//   const Tensor w = make_parameter(initial);
//   const Tensor slope = gradients(sum(w * w), {w})[0];
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "treadle/core/op.h"

namespace treadle {

/// The same float values, in the same memory, as a leaf of the tape. Copies of the result are the same parameter.
Tensor make_parameter(const Tensor& values);
bool is_parameter(const Tensor& tensor);

/// While one lives, nothing on this thread is taped. An optimizer changes parameters in place under it.
class NoGradient {
 public:
  NoGradient();
  NoGradient(const NoGradient&) = delete;
  NoGradient& operator=(const NoGradient&) = delete;
  ~NoGradient();

 private:
  bool outer_;
};

/// Whether an op on these inputs would be taped now.
bool is_taped(const std::vector<Tensor>& inputs);

struct BackwardOptions {
  /// The gradient of each output, in its shape. Without them every output must be one value, whose gradient is 1.
  std::vector<Tensor> output_gradients;
  /// Allows another pass over the same ops. Otherwise each lets go of what it saved as soon as the pass has used it.
  bool keep_tape = false;
  /// For `gradients`: an input that no output depends on gets zeros, where it would be an error.
  bool allow_unused = false;
  /// Called once for each input of `gradients`, or each parameter that `backward` reaches, as soon as its gradient is
  /// complete: the last layer's first, in an order that depends only on the ops. Under capture it is called while
  /// recording, and the ops that it dispatches become steps at that place. The input is the one whose
  /// `gradient_node()` is `node`.
  std::function<void(const GradientNode* node, const Tensor& gradient)> on_gradient;
};

/// The gradient for each input, which may be any taped tensor. Each is contiguous and has its own memory, and is f32
/// unless the input is f64 or complex. Only the ops between the inputs and the outputs are visited.
std::vector<Tensor> gradients(const Tensor& loss, const std::vector<Tensor>& inputs,
                              const BackwardOptions& options = {});
/// The same, of the sum over several outputs.
std::vector<Tensor> joint_gradients(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                                    const BackwardOptions& options = {});

/// Adds in place to `gradient_of` each parameter that the loss depends on. A captured program adds on every run.
void backward(const Tensor& loss, const BackwardOptions& options = {});
/// The sum that `backward` keeps: zeros at first, and always in the same memory, outside any arena.
Tensor gradient_of(const Tensor& parameter);
/// Makes that sum zeros, by an op that can be captured.
void clear_gradient(const Tensor& parameter);

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// `function(inputs)`, keeping none of the values between: the backward pass calls it again, so whatever it refers to
/// must live until then. Taped tensors that it captures, such as parameters, get their gradients too. It is an error
/// if a tensor that it reads has changed by then, also by its own doing.
std::vector<Tensor> recompute(TensorFunction function, const std::vector<Tensor>& inputs);

// Writing rules. `Op::gradient` is called with nothing taped, and:
// - `node.inputs[i].requires_gradient()` says whether this pass needs that input's gradient. It must then be returned;
//   the others may be undefined, or left off the end. It may have any shape that the input broadcasts to.
// - Each float output's gradient is contiguous, and zeros if nothing used the output. The rule must not write to it.
// - Giving an op one of the node's tensors that was changed in place since is an error.

using GradientRule = std::function<std::vector<Tensor>(const Node& node, const std::vector<Tensor>& output_gradients)>;

/// Tapes `node.outputs`, which were computed from `node.inputs` under a NoGradient, with a rule that belongs to no op.
/// Returns them. `name`, for messages, must outlive the tape.
std::vector<Tensor> with_gradient(std::string_view name, Node node, GradientRule rule);

}  // namespace treadle

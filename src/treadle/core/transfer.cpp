#include "treadle/core/transfer.h"

#include "treadle/base/format.h"
#include "treadle/core/recording.h"
#include "treadle/core/tape.h"

namespace treadle {
namespace {

// Not registered: it belongs to no backend, and is never dispatched.
const Op& transfer_op() {
  static const Op op = {.name = "transfer"};
  return op;
}

}  // namespace

Tensor transfer(const Tensor& x, Backend& backend) {
  if (&x.backend() == &backend) return x;
  if (!x.is_contiguous() || x.layout() != Layout::plain) {
    fail(ErrorKind::invalid_argument, "transfer: {} is strided or repacked. Call `contiguous` first.", to_string(x));
  }
  tape::check_reads("transfer", {x});
  Recording* recording = Recording::current();
  if (recording == nullptr) return x.to(backend);
  Tensor y = Tensor::unplaced({x.shape(), x.dtype()}, backend);
  recording->admit(backend);
  recording->add(
      {.node = {.op = &transfer_op(), .inputs = {x.detach()}, .outputs = {y}}, .kernel = std::make_unique<Kernel>()},
      backend);
  return taped_transfer(x, y);
}

Tensor taped_transfer(const Tensor& x, Tensor copy) {
  if (!x.requires_gradient()) return copy;
  return tape::record_view("transfer", x, std::move(copy), [home = x.storage()->backend](const Tensor& gradient) {
    return transfer(tape::dense(gradient), *home);
  });
}

bool is_transfer(const Node& node) { return node.op == &transfer_op(); }

}  // namespace treadle

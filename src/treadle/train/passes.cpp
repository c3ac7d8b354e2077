#include "treadle/train/passes.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/autograd.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/training/bf16_compute.h"

namespace treadle::train {

Passes::Passes(LoadedModel model, Recompute recompute, double balance_weight, Reporter reporter, DType precision)
    : model_(std::move(model)),
      may_start_recomputing_(recompute == Recompute::where_needed),
      recomputes_(recompute == Recompute::always),
      balance_weight_(balance_weight),
      reporter_(std::move(reporter)),
      precision_(precision) {}

void Passes::prepare(const Pack& pack, bool learns) {
  const std::vector<size_t> shapes = {learns, pack.tokens.size(), pack.sequence_starts.size(), pack.targets.size()};
  if (!program_ || shapes != captured_for_) {
    captured_for_.clear();
    capture(pack, learns);
    captured_for_ = shapes;
  }
}

double Passes::run(const Pack& pack, const Pack* next, bool learns) {
  prepare(pack, learns);
  batch_.tokens.write(pack.tokens);
  batch_.positions.write(pack.positions);
  batch_.sequence_starts.write(pack.sequence_starts);
  batch_.logit_rows.write(pack.target_rows);
  targets_.write(pack.targets);
  program_->run();
  const Tensor loss = program_->outputs()[0];
  if (next != nullptr && model_.backend->asynchronous()) prepare(*next, learns);
  return loss.read<float>()[0];
}

void Passes::capture(const Pack& pack, bool learns) {
  const auto input_for = [&](const std::vector<int32_t>& values) {
    return Tensor::zeros({{std::ssize(values)}, DType::i32}, *model_.backend);
  };
  batch_ = {.tokens = input_for(pack.tokens),
            .positions = input_for(pack.positions),
            .sequence_starts = input_for(pack.sequence_starts),
            .logit_rows = input_for(pack.target_rows)};
  targets_ = input_for(pack.targets);

  if (model_.backend->peak_memory() > 0) return record_in_own_memory(learns);

  // On the host a new arena takes memory only as it is written, so it can still be given up here.
  const size_t held = arena_.buffer ? arena_.buffer->size() : 0;
  record(learns);
  if (program_->arena_bytes() <= held) return;
  const uint64_t free = model_.backend->free_memory();
  if (learns && may_start_recomputing_ && !recomputes_ && program_->arena_bytes() > free / 2) {
    reporter_.note(formatted("Recomputing activations, since keeping them would take {} of the {} that are free.",
                             readable_bytes(program_->arena_bytes()), readable_bytes(free)));
    recomputes_ = true;
    arena_ = {};
    record(learns);
  }
  if (program_->arena_bytes() > free) {
    fail(ErrorKind::limit, "A pass over {} tokens needs {}, but {} are free. Lower --context and --pass-tokens.",
         with_commas(std::ssize(pack.tokens)), readable_bytes(program_->arena_bytes()), readable_bytes(free));
  }
}

void Passes::record_in_own_memory(bool learns) {
  for (bool is_alone = !arena_.buffer;; is_alone = true) {
    try {
      return record(learns);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::limit) throw;
      arena_ = {};
      if (!is_alone) continue;  // the arena before may have been in the way
      if (!learns || !may_start_recomputing_ || recomputes_) {
        fail(ErrorKind::limit, "A pass over {} tokens does not fit. Lower --context and --pass-tokens. {}",
             with_commas(batch_.tokens.count()), error.what());
      }
      reporter_.note("Recomputing activations, since the device has no room to keep them.");
      recomputes_ = true;
    }
  }
}

void Passes::record(bool learns) {
  program_.reset();
  const Bf16Compute rounding(precision_ == DType::bf16);
  const auto body = [&]() -> std::vector<Tensor> {
    std::optional<NoGradient> untaped;
    if (!learns) untaped.emplace();
    const ModelLoss loss = model_.model->loss(batch_, targets_, {.recompute = learns && recomputes_});
    if (learns) {
      // The step divides by its targets, which makes the balance loss a mean over its packs.
      const double weight = balance_weight_ * static_cast<double>(targets_.count());
      backward(loss.balance.defined() && weight > 0 ? loss.cross_entropy + loss.balance * weight : loss.cross_entropy);
    }
    return {loss.cross_entropy.detach()};
  };
  program_ = Program::capture(*model_.backend, body, {.arena = &arena_});
}

}  // namespace treadle::train

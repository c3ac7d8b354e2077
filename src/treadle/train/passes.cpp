#include "treadle/train/passes.h"

#include <optional>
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
      precision_(precision),
      pads_(model_.backend->name() == "cuda") {}

Passes::Captured& Passes::prepare(Pack& pack, bool learns) {
  constexpr size_t most_programs = 64;
  Pack own = pads_ ? padded(pack) : pack;
  const std::array<size_t, 4> shapes = {learns, own.tokens.size(), own.sequence_starts.size(), own.targets.size()};
  if (!programs_.contains(shapes)) {
    if (!pads_ || programs_.size() == most_programs) programs_.clear();
    const Buffer* before = arena_.buffer.get();
    Captured captured = capture(own, learns);
    if (pads_ && captured.balances) {
      pads_ = false;
      return prepare(pack, learns);
    }
    if (arena_.buffer.get() != before) programs_.clear();  // they would keep the arena that was too small
    programs_.emplace(shapes, std::move(captured));
  }
  pack = std::move(own);
  return programs_.at(shapes);
}

double Passes::run(const Pack& given, const Pack* next, bool learns) {
  Pack pack = given;
  const Tensor loss = [&] {
    Captured& captured = prepare(pack, learns);
    captured.batch.tokens.write(pack.tokens);
    captured.batch.positions.write(pack.positions);
    captured.batch.sequence_starts.write(pack.sequence_starts);
    captured.batch.logit_rows.write(pack.target_rows);
    captured.targets.write(pack.targets);
    captured.program.run();
    return captured.program.outputs()[0];
  }();
  if (next != nullptr && model_.backend->asynchronous()) prepare(pack = *next, learns);
  return loss.read<float>()[0];
}

Passes::Captured Passes::capture(const Pack& pack, bool learns) {
  if (model_.backend->peak_memory() > 0) return record_in_own_memory(pack, learns);

  // On the host a new arena takes memory only as it is written, so it can still be given up here.
  const size_t held = arena_.buffer ? arena_.buffer->size() : 0;
  Captured captured = record(pack, learns);
  if (captured.program.arena_bytes() <= held) return captured;
  const uint64_t free = model_.backend->free_memory();
  if (learns && may_start_recomputing_ && !recomputes_ && captured.program.arena_bytes() > free / 2) {
    reporter_.note(formatted("Recomputing activations, since keeping them would take {} of the {} that are free.",
                             readable_bytes(captured.program.arena_bytes()), readable_bytes(free)));
    recomputes_ = true;
    arena_ = {};
    captured = record(pack, learns);
  }
  if (captured.program.arena_bytes() > free) {
    fail(ErrorKind::limit, "A pass over {} tokens needs {}, but {} are free. Lower --context and --pass-tokens.",
         with_commas(std::ssize(pack.tokens)), readable_bytes(captured.program.arena_bytes()), readable_bytes(free));
  }
  return captured;
}

Passes::Captured Passes::record_in_own_memory(const Pack& pack, bool learns) {
  for (bool is_alone = !arena_.buffer;; is_alone = true) {
    try {
      return record(pack, learns);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::limit) throw;
      programs_.clear();
      arena_ = {};
      if (!is_alone) continue;  // the arena before may have been in the way
      if (!learns || !may_start_recomputing_ || recomputes_) {
        fail(ErrorKind::limit, "A pass over {} tokens does not fit. Lower --context and --pass-tokens. {}",
             with_commas(std::ssize(pack.tokens)), error.what());
      }
      reporter_.note("Recomputing activations, since the device has no room to keep them.");
      recomputes_ = true;
    }
  }
}

Passes::Captured Passes::record(const Pack& pack, bool learns) {
  const auto input_for = [&](const std::vector<int32_t>& values) {
    return Tensor::zeros({{std::ssize(values)}, DType::i32}, *model_.backend);
  };
  const Batch batch = {.tokens = input_for(pack.tokens),
                       .positions = input_for(pack.positions),
                       .sequence_starts = input_for(pack.sequence_starts),
                       .logit_rows = input_for(pack.target_rows)};
  const Tensor targets = input_for(pack.targets);
  bool balances = false;
  const Bf16Compute rounding(precision_ == DType::bf16);
  const auto body = [&]() -> std::vector<Tensor> {
    std::optional<NoGradient> untaped;
    if (!learns) untaped.emplace();
    const ModelLoss loss = model_.model->loss(batch, targets, {.recompute = learns && recomputes_});
    balances = loss.balance.defined() && balance_weight_ > 0;
    if (learns) {
      // The step divides by its targets, which makes the balance loss a mean over its packs.
      const double weight = balance_weight_ * static_cast<double>(targets.count());
      backward(loss.balance.defined() && weight > 0 ? loss.cross_entropy + loss.balance * weight : loss.cross_entropy);
    }
    return {loss.cross_entropy.detach()};
  };
  Program program = Program::capture(*model_.backend, body, {.arena = &arena_});
  return {batch, targets, std::move(program), balances};
}

}  // namespace treadle::train

#include "treadle/core/program.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "treadle/core/planner.h"
#include "treadle/core/recording.h"
#include "treadle/core/segments.h"
#include "treadle/core/transfer.h"

namespace treadle {
namespace {

constexpr size_t most_spare_bytes = 16 << 20;

/// Gives arena memory to every tensor of the steps that is on `backend` and has none, and returns the bytes used.
size_t place_intermediates(const std::vector<Step>& steps, Backend& backend, Arena* shared) {
  std::vector<Storage*> storages;
  std::vector<Lifetime> lifetimes;
  std::unordered_map<Storage*, size_t> indices;
  for (size_t at = 0; at < steps.size(); ++at) {
    const Kernel& kernel = *steps[at].kernel;
    for (const auto* tensors : {&steps[at].node.inputs, &steps[at].node.outputs, &kernel.workspaces}) {
      for (const Tensor& tensor : *tensors) {
        Storage* storage = tensor.storage().get();
        if (storage == nullptr || storage->buffer || storage->backend.get() != &backend) continue;
        const auto [entry, added] = indices.emplace(storage, storages.size());
        if (added) {
          storages.push_back(storage);
          lifetimes.push_back({.size = storage->size, .first = at});
        }
        lifetimes[entry->second].last = at;
      }
    }
  }
  Arena own;
  Arena& arena = shared != nullptr ? *shared : own;
  const ArenaPlan plan = plan_arena(lifetimes);
  // With some room to spare, a program of nearly the same size needs no second arena.
  const size_t spare = shared != nullptr ? std::min(plan.size / 16, most_spare_bytes) : 0;
  if (!arena.buffer || arena.buffer->size() < plan.size) arena.buffer = backend.allocate(plan.size + spare);
  for (size_t i = 0; i < storages.size(); ++i) {
    storages[i]->buffer = arena.buffer;
    storages[i]->offset = plan.offsets[i];
    ++storages[i]->version;  // runs overwrite it, so a tape that outlives the capture must not read it
  }
  return plan.size;
}

/// Counts each run as a change to the tensors that it writes, for a tape that saved one of them.
class Counted final : public Executable {
 public:
  Counted(std::unique_ptr<Executable> inner, const std::vector<Step>& steps, const std::vector<Tensor>& kept)
      : inner_(std::move(inner)) {
    std::set<Storage*> written;
    std::set<Storage*> outputs;
    for (const Tensor& tensor : kept) outputs.insert(tensor.storage().get());
    for (const Step& step : steps) {
      for (const int index : step.node.op->writes) written.insert(step.node.inputs[index].storage().get());
      for (const Tensor& y : step.node.outputs) {
        if (outputs.contains(y.storage().get())) written.insert(y.storage().get());
      }
    }
    written.erase(nullptr);
    written_.assign(written.begin(), written.end());
  }

  void run() override {
    count();
    inner_->run();
  }

  std::vector<double> run_timed() override {
    count();
    return inner_->run_timed();
  }

 private:
  void count() {
    for (Storage* storage : written_) ++storage->version;
  }

  std::unique_ptr<Executable> inner_;
  std::vector<Storage*> written_;
};

}  // namespace

Program Program::capture(Backend& backend, const std::function<std::vector<Tensor>()>& body,
                         const CaptureOptions& options) {
  Program program;
  program.backend_ = backend.shared_from_this();
  {
    Recording recording(backend);
    program.outputs_ = body();
    program.steps_ = std::move(recording.steps);
    if (options.observe) program.observations_ = std::move(recording.observations);
  }
  // The tape's values lie in the arena, so no later pass may reach them.
  for (Tensor& output : program.outputs_) output = output.detach();
  for (Observation& observation : program.observations_) observation.tensor = observation.tensor.detach();
  std::vector<Tensor> kept = program.outputs_;
  for (const Observation& observation : program.observations_) kept.push_back(observation.tensor);
  if (options.fuse) fuse_segments(program.steps_, kept);

  for (const Tensor& tensor : kept) {
    if (tensor.defined() && !tensor.storage()->buffer)
      tensor.storage()->buffer = tensor.backend().allocate(tensor.storage()->size);
  }
  program.arena_bytes_ = place_intermediates(program.steps_, backend, options.arena);
  std::set<const Backend*> placed = {&backend};
  for (const Step& step : program.steps_) {
    if (!is_transfer(step.node) || !placed.insert(&step.node.outputs[0].backend()).second) continue;
    place_intermediates(program.steps_, step.node.outputs[0].backend(), nullptr);
  }
  program.executable_ = std::make_unique<Counted>(compile_segments(program.steps_), program.steps_, kept);
  return program;
}

}  // namespace treadle

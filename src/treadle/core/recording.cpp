#include "treadle/core/recording.h"

#include <algorithm>
#include <utility>

#include "treadle/base/format.h"

namespace treadle {
namespace {

thread_local Recording* active = nullptr;

}  // namespace

Recording::Recording(Backend& backend) : backends_{&backend} {
  if (active != nullptr) fail(ErrorKind::invalid_argument, "capture: another capture is under way on this thread.");
  active = this;
}

Recording::~Recording() { active = nullptr; }

Recording* Recording::current() { return active; }

void Recording::admit(const Backend& backend) {
  if (std::ranges::count(backends_, &backend) == 0) backends_.push_back(&backend);
}

void Recording::add(Step step, const Backend& backend) {
  if (std::ranges::count(backends_, &backend) == 0) {
    fail(ErrorKind::invalid_argument, "{}: it runs on {}, but the capture is for {}.", step.node.op->name,
         backend.description(), backends_[0]->description());
  }
  step.scope = scope;
  steps.push_back(std::move(step));
}

Scope::Scope(std::string step, int layer) {
  if (active != nullptr) outer_ = std::exchange(active->scope, {std::move(step), layer});
}

Scope::~Scope() {
  if (active != nullptr) active->scope = std::move(outer_);
}

Tensor observe(Tensor tensor) {
  if (active != nullptr) active->observations.push_back({active->scope, tensor});
  return tensor;
}

}  // namespace treadle

#include "treadle/engine/stream.h"

#include <utility>

#include "treadle/engine/engine_core.h"

namespace treadle {

Stream::Stream(std::shared_ptr<EngineCore> core, std::shared_ptr<Generation> generation)
    : core_(std::move(core)), generation_(std::move(generation)) {}

Stream& Stream::operator=(Stream&& other) noexcept {
  Stream replaced(std::move(other));  // cancels what this one held, as it goes
  core_.swap(replaced.core_);
  generation_.swap(replaced.generation_);
  return *this;
}

Stream::~Stream() { cancel(); }

std::optional<Piece> Stream::next() {
  std::optional<Piece> piece = poll();
  while (!piece && !finished()) {
    core_->step();
    piece = poll();
  }
  return piece;
}

std::optional<Piece> Stream::poll() { return generation_->take_piece(); }

Result Stream::wait() {
  while (next()) {
  }
  return result();
}

void Stream::cancel() {
  if (generation_) core_->cancel(*generation_);
}

const Result& Stream::result() const { return generation_->result(); }

}  // namespace treadle

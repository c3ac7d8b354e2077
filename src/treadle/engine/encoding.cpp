#include "treadle/engine/encoding.h"

#include <utility>

#include "treadle/engine/engine_core.h"

namespace treadle {

Encoding::Encoding(std::shared_ptr<EngineCore> core, std::shared_ptr<TextBatch> batch)
    : core_(std::move(core)), batch_(std::move(batch)) {}

Encoding& Encoding::operator=(Encoding&& other) noexcept {
  Encoding replaced(std::move(other));  // cancels what this one held, as it goes
  core_.swap(replaced.core_);
  batch_.swap(replaced.batch_);
  return *this;
}

Encoding::~Encoding() { cancel(); }

bool Encoding::finished() const { return batch_->finished(); }

Encoded Encoding::wait() {
  while (!finished()) core_->step();
  return batch_->result();
}

void Encoding::cancel() {
  if (batch_) core_->cancel(*batch_);
}

}  // namespace treadle

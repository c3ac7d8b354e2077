#include "treadle/nn/weights.h"

namespace treadle {

Weights Weights::operator/(std::string_view name) const {
  Weights part = *this;
  if (!path_.empty()) part.path_ += '.';
  part.path_ += name;
  return part;
}

Tensor Weights::load(WeightRequest request) const {
  request.name = (*this / request.name).path_;
  return source_->load(request);
}

OrderedMatrix Weights::load_ordered(WeightRequest request) const {
  request.name = (*this / request.name).path_;
  return source_->load_ordered(request);
}

std::vector<LowRank> Weights::adapt(WeightRequest request, const Tensor& weight) const {
  request.name = (*this / request.name).path_;
  return source_->adapt(request, weight);
}

}  // namespace treadle

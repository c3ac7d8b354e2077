#include "treadle/models/weight_list.h"

#include <set>
#include <utility>

#include "treadle/models/architecture.h"

namespace treadle {
namespace {

class WeightLister : public WeightSource {
 public:
  explicit WeightLister(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  bool has(const std::string& name) const override { return checkpoint_.tensors.contains(name); }
  Tensor constant(const std::vector<float>& /*values*/) override { return {}; }

  Tensor load(const WeightRequest& request) override {
    if (names_.insert(request.name).second) requests.emplace_back(request).rows.reset();
    return {};
  }

  std::vector<LowRank> adapt(const WeightRequest& request, const Tensor& /*weight*/) override {
    adaptable.insert(request.name);
    return {};
  }

  std::vector<WeightRequest> requests;
  std::set<std::string> adaptable;

 private:
  const Checkpoint& checkpoint_;
  std::set<std::string> names_;
};

}  // namespace

std::vector<WeightRequest> list_weights(const Checkpoint& checkpoint) {
  WeightLister lister(checkpoint);
  build_model(checkpoint.config, lister);
  return std::move(lister.requests);
}

std::vector<WeightRequest> list_adaptable_weights(const Checkpoint& checkpoint) {
  WeightLister lister(checkpoint);
  build_model(checkpoint.config, lister);
  std::erase_if(lister.requests,
                [&](const WeightRequest& request) { return !lister.adaptable.contains(request.name); });
  return std::move(lister.requests);
}

}  // namespace treadle

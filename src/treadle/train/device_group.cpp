#include "treadle/train/device_group.h"

#include <typeinfo>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/core/peers.h"

namespace treadle::train {
namespace {

class DeviceGroup final : public Group {
 public:
  DeviceGroup(std::shared_ptr<Group> hosts, HasPeers& backend)
      : hosts_(std::move(hosts)),
        peers_(backend.join_peers({.rank = hosts_->rank(),
                                   .ranks = hosts_->size(),
                                   .broadcast = [this](std::span<std::byte> bytes) { hosts_->broadcast(bytes); }})) {}

  int rank() const override { return hosts_->rank(); }
  int size() const override { return hosts_->size(); }
  int neighbours() const override { return hosts_->neighbours(); }
  int local_rank() const override { return hosts_->local_rank(); }

  void sum(std::span<const Tensor> tensors) override { peers_->sum(tensors); }
  void sum(std::span<double> values) override { hosts_->sum(values); }
  void broadcast(std::span<std::byte> bytes) override { hosts_->broadcast(bytes); }

 private:
  std::shared_ptr<Group> hosts_;
  std::unique_ptr<Peers> peers_;
};

}  // namespace

std::shared_ptr<Group> on_devices(std::shared_ptr<Group> hosts, Backend& backend) {
  auto* linked = dynamic_cast<HasPeers*>(&backend);
  double count = linked != nullptr ? 1 : 0;
  hosts->sum(std::span(&count, 1));
  // A job of one rank still takes the library, which lets one GPU check it.
  const Group& given = *hosts;
  if (count == 0 || typeid(given) == typeid(Group)) return hosts;
  if (linked == nullptr || count != hosts->size()) {
    fail(ErrorKind::invalid_argument, "Only {} of the {} ranks are on CUDA. Give all the same kind of --device.", count,
         hosts->size());
  }
  return std::make_shared<DeviceGroup>(std::move(hosts), *linked);
}

}  // namespace treadle::train

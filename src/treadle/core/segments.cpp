#include "treadle/core/segments.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "treadle/base/trace.h"
#include "treadle/core/transfer.h"

namespace treadle {
namespace {

struct Segment {
  Backend* backend;  // null for transfers
  size_t begin;
  size_t size;
};

std::vector<Segment> segments_of(std::span<const Step> steps) {
  std::vector<Segment> segments;
  for (size_t at = 0; at < steps.size(); ++at) {
    const Node& node = steps[at].node;
    Backend* backend = is_transfer(node) ? nullptr : &std::ranges::find_if(node.inputs, &Tensor::defined)->backend();
    if (segments.empty() || segments.back().backend != backend) segments.push_back({backend, at, 0});
    ++segments.back().size;
  }
  return segments;
}

class Transfers final : public Executable {
 public:
  explicit Transfers(std::span<const Step> steps) : steps_(steps) {}

  // Neighbours that go the same way are all asked for before the first is awaited, so they cost one wait.
  void run() override {
    for (size_t begin = 0, end = 0; begin < steps_.size(); begin = end) {
      std::vector<std::unique_ptr<Readback>> reads;
      while (end < steps_.size() && &source(end).backend() == &source(begin).backend()) {
        reads.push_back(source(end++).read_later());
      }
      for (size_t at = begin; at < end; ++at) steps_[at].node.outputs[0].write_bytes(reads[at - begin]->wait());
    }
  }

  std::vector<double> run_timed() override {
    const double start = now_ms();
    run();
    std::vector<double> durations(steps_.size(), (now_ms() - start) / static_cast<double>(steps_.size()));
    return durations;
  }

 private:
  const Tensor& source(size_t at) const { return steps_[at].node.inputs[0]; }

  std::span<const Step> steps_;
};

class Chain final : public Executable {
 public:
  void run() override {
    for (const auto& link : links) link->run();
  }

  std::vector<double> run_timed() override {
    std::vector<double> durations;
    for (const auto& link : links) std::ranges::copy(link->run_timed(), std::back_inserter(durations));
    return durations;
  }

  std::vector<std::unique_ptr<Executable>> links;
};

}  // namespace

void fuse_segments(std::vector<Step>& steps, std::span<const Tensor> kept) {
  const std::vector<Segment> segments = segments_of(steps);
  std::unordered_map<const Storage*, size_t> last_reader;
  for (size_t at = 0; at < steps.size(); ++at) {
    for (const Tensor& input : steps[at].node.inputs) last_reader[input.storage().get()] = at;
  }
  std::vector<Step> fused;
  for (const auto& [backend, begin, size] : segments) {
    std::vector<Step> own;
    std::vector<Tensor> needed(kept.begin(), kept.end());
    for (Step& step : std::span(steps).subspan(begin, size)) {
      for (const Tensor& output : step.node.outputs) {
        if (last_reader[output.storage().get()] >= begin + size) needed.push_back(output);
      }
      own.push_back(std::move(step));
    }
    if (backend != nullptr) backend->fuse(own, needed);
    std::ranges::move(own, std::back_inserter(fused));
  }
  steps = std::move(fused);
}

std::unique_ptr<Executable> compile_segments(std::span<const Step> steps) {
  auto chain = std::make_unique<Chain>();
  for (const auto& [backend, begin, size] : segments_of(steps)) {
    const std::span<const Step> own = steps.subspan(begin, size);
    chain->links.push_back(backend != nullptr ? backend->compile(own) : std::make_unique<Transfers>(own));
  }
  return chain;
}

}  // namespace treadle

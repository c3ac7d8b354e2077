#include "treadle/backends/cuda/executor.h"

#include <utility>

#include "treadle/backends/cuda/handles.h"
#include "treadle/backends/cuda/kernel.h"

namespace treadle::cuda {
namespace {

/// Records on a stream of its own, so that other threads' work stays out of the graph.
GraphInstance record(Stream stream, const std::function<void(const Stream&)>& work) {
  const OwnedStream recorder = make_stream();
  stream.handle = recorder.get();
  cudaGraph_t recorded = nullptr;
  check(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeRelaxed), "record a graph");
  try {
    work(stream);
  } catch (...) {
    if (cudaStreamEndCapture(stream.handle, &recorded) == cudaSuccess) Graph(recorded).reset();
    throw;
  }
  check(cudaStreamEndCapture(stream.handle, &recorded), "record a graph");
  const Graph graph(recorded);
  cudaGraphExec_t instance = nullptr;
  check(cudaGraphInstantiate(&instance, graph.get(), 0), "prepare a graph");
  return GraphInstance(instance);
}

void enqueue(const Step& step, const Stream& stream) { static_cast<const Kernel&>(*step.kernel).enqueue(stream); }

class Executor final : public Executable {
 public:
  Executor(std::span<const Step> steps, Device& device) : steps_(steps), device_(device) {}

  void run() override {
    const auto enqueue_all = [this](const Stream& stream) {
      for (const Step& step : steps_) enqueue(step, stream);
    };
    const Stream& stream = device_.stream();
    if (!std::exchange(has_run_, true)) return enqueue_all(stream);
    if (!graph_) graph_ = record(stream, enqueue_all);
    check(cudaGraphLaunch(graph_.get(), stream.handle), "launch a graph");
  }

  // In a graph too, or the host's pace would be timed. The events keep kernels from overlapping.
  std::vector<double> run_timed() override {
    const Stream& stream = device_.stream();
    while (marks_.size() <= steps_.size()) marks_.push_back(make_event(cudaEventDefault));
    if (!timed_graph_) timed_graph_ = record(stream, [this](const Stream& recorder) { enqueue_marked(recorder); });
    check(cudaGraphLaunch(timed_graph_.get(), stream.handle), "launch a graph");
    device_.synchronize();
    std::vector<double> durations(steps_.size());
    for (size_t i = 0; i < steps_.size(); ++i) durations[i] = milliseconds_between(marks_[i], marks_[i + 1]);
    return durations;
  }

 private:
  void enqueue_marked(const Stream& stream) const {
    for (size_t i = 0; i < marks_.size(); ++i) {
      check(cudaEventRecordWithFlags(marks_[i].get(), stream.handle, cudaEventRecordExternal), "time its work");
      if (i < steps_.size()) enqueue(steps_[i], stream);
    }
  }

  std::span<const Step> steps_;
  Device& device_;
  bool has_run_ = false;
  GraphInstance graph_;
  std::vector<Event> marks_;  // before each step, and after the last
  GraphInstance timed_graph_;
};

}  // namespace

std::unique_ptr<Executable> make_executor(std::span<const Step> steps, Device& device) {
  return std::make_unique<Executor>(steps, device);
}

}  // namespace treadle::cuda

#include "treadle/server/threads.h"

namespace treadle::server {

Workers::Workers(int count) {
  for (int i = 0; i < count; ++i) threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
}

void Workers::submit(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(work));
  wake_.notify_one();
}

void Workers::serve(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (!wake_.wait(lock, stop, [this] { return !queue_.empty(); })) return;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    work();
  }
}

ComputeThread::ComputeThread(Catalog& catalog)
    : catalog_(catalog), thread_([this](const std::stop_token& stop) { serve(stop); }) {}

void ComputeThread::submit(std::unique_ptr<Job> job) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(job));
  wake_.notify_one();
}

void ComputeThread::serve(const std::stop_token& stop) {
  std::vector<std::unique_ptr<Job>> jobs;
  bool busy = false;
  while (!stop.stop_requested()) {
    {
      std::unique_lock lock(mutex_);
      if (!wake_.wait(lock, stop, [&] { return busy || !jobs.empty() || !inbox_.empty(); })) return;
      for (auto& job : inbox_) jobs.push_back(std::move(job));
      inbox_.clear();
    }
    for (auto& job : jobs) {
      if (!job->advance()) job.reset();
    }
    std::erase(jobs, nullptr);
    busy = step_engines();
  }
}

bool ComputeThread::step_engines() {
  bool busy = false;
  for (ServedModel& model : catalog_.models()) {
    if (model.skill() == Skill::predicting) continue;
    model.publish_stats();  // a step may be long, and jobs have just come and gone
    busy |= model.engine().step();
    model.publish_stats();  // before any client hears of this step
  }
  return busy;
}

}  // namespace treadle::server

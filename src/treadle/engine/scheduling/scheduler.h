// Decides which tokens each step computes, and in which pages. It holds no tensors.
#pragma once

#include <vector>

#include "treadle/engine/scheduling/allocator.h"

namespace treadle {

/// Sequences stand in one line, by arrival less a head start for priority. None starts before one ahead of it, and
/// when memory runs out the last that is running is preempted: its tokens go to the prefix cache, and it waits to
/// compute whatever is lost there again. So the first in line always advances, and each one becomes the first.
class Scheduler {
 public:
  static constexpr int64_t steps_per_priority = 1024;

  explicit Scheduler(const Capacity& capacity) : allocator_(capacity) {}

  /// The sequence must stay where it is until it is removed.
  void add(Sequence& sequence);
  void remove(Sequence& sequence, bool keep_cached);

  /// A token of every sequence that is decoding, and prompt chunks or whole sequences in the rest of the step. One step
  /// may be planned while the one before has not settled.
  Plan plan();
  /// Adds the next tokens of a running sequence's draft to the plan, as far as the step and the free memory allow.
  void add_draft(Plan& plan, Sequence& sequence);
  /// Once a step has run: forgets the rejected part of a draft, and notes that `count` tokens are final and sound.
  void settle(Sequence& sequence, int64_t count);

  const Capacity& capacity() const { return allocator_.capacity(); }
  const Pools& pools() const { return allocator_.pools(); }
  int64_t running() const { return std::ssize(running_); }
  int64_t waiting() const { return std::ssize(waiting_); }
  int64_t preemptions() const { return preemptions_; }

 private:
  int64_t prompt_budget() const;
  bool make_room(const Chunk& chunk);
  bool try_to_start(Sequence& sequence, int64_t budget, Plan& plan);
  bool awaits_twin(const Sequence& sequence, int64_t cached) const;
  int64_t promised_pages() const;
  bool preempt_behind(const Sequence& sequence);

  Allocator allocator_;
  std::vector<Sequence*> running_;  // both in the order of the line
  std::vector<Sequence*> waiting_;
  int64_t steps_ = 0;
  int64_t arrivals_ = 0;
  int64_t preemptions_ = 0;
};

}  // namespace treadle

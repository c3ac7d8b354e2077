// The scheduler under seeded random load, with a device of hashes in place of the runner.
#include <gtest/gtest.h>

#include <array>
#include <list>
#include <map>
#include <random>
#include <set>
#include <utility>

#include "treadle/engine/scheduling/scheduler.h"

namespace treadle {
namespace {

/// Each place of a page, and each state slot, holds a hash of all the tokens up to its own, as real ones do.
class Device {
 public:
  explicit Device(const Capacity& capacity)
      : capacity_(capacity),
        pages_(capacity.pages),
        window_pages_(capacity.window_pages),
        states_(capacity.state_slots) {}

  void run(const Plan& plan) {
    for (const PageCopy& copy : plan.copies) {
      std::vector<Page>& pool = copy.windowed ? window_pages_ : pages_;
      pool.at(copy.to) = pool.at(copy.from);
    }
    check_state_slots(plan);
    // All write before any reads, so that a page which two of them hold is noticed.
    for (const Chunk& chunk : plan.chunks) write(chunk);
    for (const Chunk& chunk : plan.chunks) read(chunk);
  }

  /// What a sequence samples at a position. Few values, so that outputs share prefixes too.
  static TokenId output_at(int64_t position) { return static_cast<TokenId>(position % 3); }

 private:
  using Page = std::array<uint64_t, page_tokens>;

  /// [n] is for the first n tokens.
  static std::vector<uint64_t> hashes_of(const Chunk& chunk) {
    std::vector<TokenId> tokens = chunk.sequence->tokens;
    if (chunk.sequence->pending_row >= 0) tokens.push_back(output_at(std::ssize(tokens)));
    tokens.insert(tokens.end(), chunk.sequence->draft.begin(), chunk.sequence->draft.end());
    std::vector<uint64_t> hashes(chunk.end + 1, 1);
    for (int64_t at = 0; at < chunk.end; ++at) hashes[at + 1] = hashes[at] * 1000003 + tokens.at(at);
    return hashes;
  }

  static uint64_t& place(std::vector<Page>& pool, const std::vector<PageId>& pages, int64_t position) {
    return pool.at(pages.at(position / page_tokens))[position % page_tokens];
  }

  void check_state_slots(const Plan& plan) const {
    if (capacity_.state_slots == 0) return;
    std::multiset<PageId> sources;
    for (const Chunk& chunk : plan.chunks) sources.insert(chunk.state_source);
    std::set<PageId> written;
    for (const Chunk& chunk : plan.chunks) {
      ASSERT_EQ(chunk.state_source == no_page ? 1 : states_.at(chunk.state_source), hashes_of(chunk)[chunk.begin]);
      for (const Snapshot& state : chunk.sequence->states) {
        if (state.tokens <= chunk.begin) continue;
        ASSERT_TRUE(written.insert(state.slot).second);
        const bool in_place = state.tokens == chunk.end && state.slot == chunk.state_source;
        ASSERT_EQ(sources.count(state.slot), in_place ? 1U : 0U);
      }
    }
  }

  void write(const Chunk& chunk) {
    const Sequence& sequence = *chunk.sequence;
    const std::vector<uint64_t> hashes = hashes_of(chunk);
    for (int64_t at = chunk.begin; at < chunk.end; ++at) {
      place(pages_, sequence.pages, at) = hashes[at + 1];
      if (capacity_.window > 0) place(window_pages_, sequence.window_pages, at) = hashes[at + 1];
    }
    for (const Snapshot& state : sequence.states) {
      if (state.tokens > chunk.begin) states_.at(state.slot) = hashes.at(state.tokens);
    }
  }

  void read(const Chunk& chunk) {
    const std::vector<uint64_t> hashes = hashes_of(chunk);
    int wrong = 0;
    for (int64_t at = 0; at < chunk.end; ++at) {
      wrong += place(pages_, chunk.sequence->pages, at) != hashes[at + 1] ? 1 : 0;
      if (capacity_.window == 0 || at <= chunk.begin - capacity_.window) continue;
      wrong += place(window_pages_, chunk.sequence->window_pages, at) != hashes[at + 1] ? 1 : 0;
    }
    ASSERT_EQ(wrong, 0);
  }

  Capacity capacity_;
  std::vector<Page> pages_;
  std::vector<Page> window_pages_;
  std::vector<uint64_t> states_;
};

struct Kind {
  const char* name;
  bool windowed;
  bool recurrent;
};

using Counts = std::map<std::string, int64_t>;

class Simulation {
 public:
  Simulation(const Kind& kind, unsigned seed, Counts& counts)
      : random_(seed), capacity_(small_capacity(kind)), scheduler_(capacity_), device_(capacity_), counts_(counts) {}

  void run() {
    for (int round = 0; round < 100 && !::testing::Test::HasFailure(); ++round) {
      if (below(5) == 0) submit();
      if (!live_.empty() && below(25) == 0) end(*std::next(live_.begin(), below(std::ssize(live_))));
      step();
    }
    for (int round = 0; !live_.empty() && !::testing::Test::HasFailure(); ++round) {
      ASSERT_LT(round, 5000) << "a request starves";
      step();
    }
    const Pools& pools = scheduler_.pools();
    EXPECT_EQ(std::tuple(pools.pages.used(), pools.window_pages.used(), pools.states.used()), std::tuple(0, 0, 0));
    counts_["preemptions"] += scheduler_.preemptions();
    // Whatever the cache keeps, it must be able to give up.
    const int64_t all = capacity_.pages * page_tokens;
    scheduler_.add(live_.emplace_back(Sequence{.tokens = std::vector<TokenId>(all, 9), .limit = all}));
    for (int round = 0; round < 2 * all && !live_.empty(); ++round) step();
    EXPECT_TRUE(live_.empty());
    EXPECT_EQ(pools.pages.cached() + pools.window_pages.cached() + pools.states.cached(), 0);
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Capacity small_capacity(const Kind& kind) {
    Capacity capacity = {.pages = 6 + below(6), .sequences = 1 + below(6), .step_tokens = 6 + below(60)};
    if (kind.windowed) {
      capacity.window = 1 + below(50);
      capacity.window_pages = pages_for(capacity.window + capacity.step_tokens) + 1 + below(6);
    }
    if (kind.recurrent) {
      capacity.state_slots = 2 + below(14);
      capacity.draft_slots = 4;
    }
    return capacity;
  }

  void submit() {
    std::vector<TokenId> tokens = below(3) == 0 ? last_ended_ : std::vector<TokenId>();
    tokens.resize(std::min<int64_t>(std::ssize(tokens) + 1 + below(100), 120), 5);
    if (below(2) == 0) tokens[below(std::ssize(tokens))] = 6;
    const int64_t more = below(4) == 0 ? 0 : below(70);
    const int64_t limit = std::ssize(tokens) + more;
    scheduler_.add(live_.emplace_back(Sequence{.tokens = tokens,
                                               .limit = limit,
                                               .most_cached = below(5) == 0 ? 0 : limit,
                                               .keeps_cached = below(5) != 0,
                                               .is_prefix = more == 0 && below(2) == 0,
                                               .priority = static_cast<int32_t>(below(6) / 4)}));
  }

  void end(Sequence& sequence) {
    scheduler_.remove(sequence, below(5) != 0);
    last_ended_ = sequence.tokens;
    for (std::vector<Chunk>* chunks : {&queued_, &next_}) {
      std::erase_if(*chunks, [&](const Chunk& chunk) { return chunk.sequence == &sequence; });
    }
    live_.remove_if([&](const Sequence& other) { return &other == &sequence; });
  }

  void add_drafts(Plan& plan) {
    for (const Chunk& chunk : std::vector(plan.chunks)) {
      Sequence& sequence = *chunk.sequence;
      if (chunk.end < sequence.length()) continue;
      for (int64_t at = 0, count = below(6); at < count; ++at) {
        sequence.draft.push_back(below(4) == 0 ? 8 : Device::output_at(chunk.end + at));
      }
      scheduler_.add_draft(plan, sequence);
      sequence.draft.resize(sequence.computed - chunk.end);
    }
  }

  void collect() {
    while (!queued_.empty()) {
      const Chunk chunk = queued_.back();
      queued_.pop_back();
      Sequence& sequence = *chunk.sequence;
      int64_t count = chunk.end - chunk.drafted;
      if (count == std::ssize(sequence.tokens)) {
        for (const TokenId token : sequence.draft) {
          if (token != Device::output_at(count)) break;
          sequence.tokens.push_back(token);
          ++count;
        }
        sequence.tokens.push_back(Device::output_at(count));
      }
      counts_["rejected"] += chunk.end - count;
      sequence.pending_row = -1;
      scheduler_.settle(sequence, count);
      if (count == sequence.limit) end(sequence);
    }
  }

  /// In the engine's order: the next step is planned and run before or after the last one is collected.
  void step() {
    const bool follows = below(3) != 0 && std::ranges::all_of(queued_, [](const Chunk& c) { return c.drafted == 0; });
    if (!follows) collect();
    Plan plan = scheduler_.plan();
    ASSERT_TRUE(!plan.chunks.empty() || !queued_.empty() || live_.empty()) << "a deadlock";
    if (queued_.empty()) add_drafts(plan);
    int64_t tokens = 0;
    for (const Chunk& chunk : plan.chunks) {
      ASSERT_GT(chunk.size(), 0);
      tokens += chunk.size();
    }
    ASSERT_LE(tokens, capacity_.step_tokens);
    ASSERT_LE(scheduler_.running(), capacity_.sequences);
    counts_["copies"] += std::ssize(plan.copies);
    device_.run(plan);

    next_ = plan.chunks;
    collect();
    for (const Chunk& chunk : next_) {
      if (chunk.end == chunk.sequence->length() && chunk.drafted == 0) chunk.sequence->pending_row = 0;
    }
    queued_ = std::exchange(next_, {});
  }

  std::mt19937 random_;
  Capacity capacity_;
  Scheduler scheduler_;
  Device device_;
  Counts& counts_;
  std::list<Sequence> live_;
  std::vector<Chunk> queued_;
  std::vector<Chunk> next_;
  std::vector<TokenId> last_ended_;
};

class SchedulerLoad : public ::testing::TestWithParam<Kind> {};

TEST_P(SchedulerLoad, EveryRequestEndsOnItsOwnHistoryAndNothingLeaks) {
  const unsigned first = 20 * GTEST_FLAG_GET(random_seed);  // --gtest_random_seed tries others
  Counts counts;
  for (unsigned seed = first; seed < first + 20 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Simulation(GetParam(), seed, counts).run();
  }
  for (const char* event : {"preemptions", "rejected", "copies"}) EXPECT_GT(counts[event], 20) << event;
}

INSTANTIATE_TEST_SUITE_P(Caches, SchedulerLoad,
                         ::testing::Values(Kind{"dense", false, false}, Kind{"windowed", true, false},
                                           Kind{"recurrent", false, true}, Kind{"both", true, true}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace treadle

#include "treadle/engine/scheduler.h"

#include <gtest/gtest.h>

#include <list>
#include <numeric>
#include <random>
#include <set>

#include "support/errors.h"

namespace treadle {
namespace {

std::vector<TokenId> counting(int64_t count, TokenId first = 0) {
  std::vector<TokenId> tokens(count);
  std::iota(tokens.begin(), tokens.end(), first);
  return tokens;
}

/// Computes a prompt by itself, leaves it cached, and returns how much of it was cached before.
int64_t run_prompt(Scheduler& scheduler, const std::vector<TokenId>& tokens) {
  Sequence sequence = {.tokens = tokens, .limit = std::ssize(tokens)};
  scheduler.add(sequence);
  while (sequence.computed < sequence.limit) sequence.computed = scheduler.plan().at(0).end;
  scheduler.remove(sequence, true);
  return sequence.cached;
}

TEST(PagePool, AlwaysGivesTheLowestFreePage) {
  std::mt19937 random(1);
  PagePool pool(20);
  const std::vector<PageId> all = counting(20);
  std::set<PageId> free(all.begin(), all.end());
  std::vector<std::vector<PageId>> owners(4);
  for (int round = 0; round < 1000; ++round) {
    std::vector<PageId>& pages = owners[random() % owners.size()];
    if (!free.empty() && random() % 4 != 0) {
      ASSERT_EQ(pages.emplace_back(pool.take()), *free.begin());
      free.erase(free.begin());
    } else {
      const auto kept = static_cast<int64_t>(random() % (pages.size() + 1));
      free.insert(pages.begin() + kept, pages.end());
      pool.shrink(pages, kept);
      ASSERT_EQ(std::ssize(pages), kept);
    }
    ASSERT_EQ(pool.available(), std::ssize(free));
  }
}

TEST(PagePool, RefusesMoreThanItHas) {
  PagePool pool(1);
  pool.take();
  EXPECT_ERROR(pool.take(), "1 pages");
}

TEST(Scheduler, APromptGetsWhatTheDecodesLeave) {
  Scheduler scheduler(10, 16);
  Sequence decoding = {.tokens = counting(3), .limit = 10};
  scheduler.add(decoding);
  decoding.computed = scheduler.plan().at(0).end;
  decoding.tokens.push_back(7);
  Sequence prompt = {.tokens = counting(100), .limit = 100};
  scheduler.add(prompt);
  const std::vector<Chunk> chunks = scheduler.plan();
  ASSERT_EQ(chunks.size(), 2U);
  EXPECT_EQ(std::tuple(chunks[0].sequence, chunks[0].begin, chunks[0].end), std::tuple(&decoding, 3, 4));
  EXPECT_EQ(std::tuple(chunks[1].sequence, chunks[1].begin, chunks[1].end), std::tuple(&prompt, 0, 15));
  EXPECT_EQ(scheduler.free_pages(), 8);  // pages are taken as they are reached
}

TEST(Scheduler, ARequestWaitsForPagesAndIsNotOvertaken) {
  Scheduler scheduler(3, 512);
  Sequence first = {.tokens = counting(2), .limit = 64};
  Sequence large = {.tokens = counting(2), .limit = 33};
  Sequence small = {.tokens = counting(2), .limit = 2};
  for (Sequence* sequence : {&first, &large, &small}) scheduler.add(*sequence);
  EXPECT_EQ(scheduler.plan().size(), 1U);
  scheduler.remove(first, false);
  EXPECT_EQ(scheduler.plan().size(), 2U);
}

TEST(Scheduler, RefusesASequenceThatCouldNeverRun) {
  Scheduler scheduler(2, 512);
  Sequence sequence = {.tokens = counting(2), .limit = 65};
  EXPECT_ERROR(scheduler.add(sequence), "65", "64");
}

TEST(Scheduler, ReusesTheLongestPrefixUpToTheFirstDifference) {
  Scheduler scheduler(10, 512);
  EXPECT_EQ(run_prompt(scheduler, counting(70)), 0);
  EXPECT_EQ(run_prompt(scheduler, counting(40, 100)), 0);
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 70);
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 89);
  std::vector<TokenId> edited = counting(90);
  edited[37] = 999;
  EXPECT_EQ(run_prompt(scheduler, edited), 37);
  EXPECT_EQ(run_prompt(scheduler, counting(50, 100)), 40);
}

TEST(Scheduler, EvictsTheEndOfTheOldestSequenceFirst) {
  Scheduler scheduler(5, 512);
  run_prompt(scheduler, counting(90));
  run_prompt(scheduler, counting(30, 100));
  run_prompt(scheduler, counting(40, 200));
  EXPECT_EQ(run_prompt(scheduler, counting(31, 100)), 30);
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 64);
}

/// Plays the runner. Each slot holds a hash of all the tokens up to its own, as keys and values do.
class Simulation {
 public:
  explicit Simulation(unsigned seed)
      : random_(seed),
        pages_(3 + random_() % 8),
        budget_(1 + random_() % 60),
        scheduler_(pages_, budget_),
        slots_(pages_ * page_tokens) {}

  void run() {
    for (int round = 0; round < 80 && !::testing::Test::HasFailure(); ++round) {
      if (random_() % 3 == 0) submit();
      if (!live_.empty() && random_() % 12 == 0) end(*std::next(live_.begin(), random_() % live_.size()));
      step();
    }
    while (!live_.empty() && !::testing::Test::HasFailure()) step();
    EXPECT_TRUE(scheduler_.plan().empty());
    EXPECT_EQ(scheduler_.free_pages() + scheduler_.cached_pages(), pages_);
  }

  int64_t reused = 0;

 private:
  void submit() {
    std::vector<TokenId> tokens = counting(1 + random_() % 80);
    tokens[random_() % tokens.size()] = -1;
    const int64_t limit = std::ssize(tokens) + static_cast<int64_t>(random_() % 10);
    scheduler_.add(live_.emplace_back(Sequence{tokens, limit, random_() % 4 != 0}));
  }

  void end(Sequence& sequence) {
    reused += sequence.cached;
    scheduler_.remove(sequence, random_() % 4 != 0);
    live_.remove_if([&](const Sequence& other) { return &other == &sequence; });
  }

  void compute(const Chunk& chunk) {
    const Sequence& sequence = *chunk.sequence;
    ASSERT_EQ(chunk.begin, sequence.computed);
    ASSERT_LT(chunk.begin, chunk.end);
    uint64_t hash = 1;
    int wrong = 0;
    for (int64_t position = 0; position < chunk.end; ++position) {
      hash = hash * 1000003 + sequence.tokens.at(position);
      uint64_t& slot = slots_.at(sequence.pages.at(position / page_tokens) * page_tokens + position % page_tokens);
      if (position >= chunk.begin) slot = hash;
      wrong += slot != hash ? 1 : 0;
    }
    ASSERT_EQ(wrong, 0);
  }

  void step() {
    const std::vector<Chunk> chunks = scheduler_.plan();
    ASSERT_EQ(chunks.empty(), live_.empty());
    int64_t tokens = 0;
    int64_t held = 0;
    auto oldest = live_.begin();
    for (const Chunk& chunk : chunks) {
      ASSERT_EQ(chunk.sequence, &*oldest++);
      compute(chunk);
      tokens += chunk.end - chunk.begin;
      held += std::ssize(chunk.sequence->pages);
    }
    ASSERT_LE(tokens, budget_);
    ASSERT_EQ(held + scheduler_.free_pages() + scheduler_.cached_pages(), pages_);  // so no running one was left out
    for (const Chunk& chunk : chunks) {
      Sequence& sequence = *chunk.sequence;
      sequence.computed = chunk.end;
      if (chunk.end == std::ssize(sequence.tokens)) sequence.tokens.push_back(static_cast<TokenId>(chunk.end));
      if (chunk.end == sequence.limit) end(sequence);
    }
  }

  std::mt19937 random_;
  int64_t pages_;
  int64_t budget_;
  Scheduler scheduler_;
  std::vector<uint64_t> slots_;
  std::list<Sequence> live_;
};

TEST(Scheduler, UnderRandomLoadEveryRequestEndsOnItsOwnHistoryAndNoPageLeaks) {
  int64_t reused = 0;
  for (unsigned seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Simulation simulation(seed);
    simulation.run();
    reused += simulation.reused;
  }
  EXPECT_GT(reused, 1000);
}

}  // namespace
}  // namespace treadle

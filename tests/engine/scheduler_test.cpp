#include "treadle/engine/scheduling/scheduler.h"

#include <gtest/gtest.h>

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

std::vector<TokenId> edited(std::vector<TokenId> tokens, int64_t position) {
  tokens[position] = -1;
  return tokens;
}

Capacity dense(int64_t pages, int64_t step_tokens = 512) {
  return {.pages = pages, .sequences = 8, .step_tokens = step_tokens};
}

Sequence sequence_of(std::vector<TokenId> tokens, int64_t limit, int32_t priority = 0) {
  return {
      .tokens = std::move(tokens), .limit = limit, .most_cached = limit, .keeps_cached = true, .priority = priority};
}

/// Plans a step and settles it, as if every sequence that reached its end had sampled the token 7.
Plan run_step(Scheduler& scheduler) {
  Plan plan = scheduler.plan();
  for (const Chunk& chunk : plan.chunks) {
    if (chunk.end == chunk.sequence->length()) chunk.sequence->tokens.push_back(7);
    scheduler.settle(*chunk.sequence, chunk.end);
  }
  return plan;
}

/// Computes a prompt and `more` tokens by itself, leaves them cached, and returns how much was cached before.
int64_t run_prompt(Scheduler& scheduler, const std::vector<TokenId>& tokens, int64_t more = 0) {
  Sequence sequence = sequence_of(tokens, std::ssize(tokens) + more);
  scheduler.add(sequence);
  const int64_t cached = run_step(scheduler).chunks.at(0).begin;
  while (sequence.computed < sequence.limit) run_step(scheduler);
  scheduler.remove(sequence, true);
  return cached;
}

TEST(PagePool, AlwaysGivesTheLowestFreePage) {
  std::mt19937 random(1);
  PagePool pool(20);
  const std::vector<PageId> all = counting(20);
  std::set<PageId> free(all.begin(), all.end());
  std::vector<PageId> held;
  for (int round = 0; round < 1000; ++round) {
    if (held.empty() || (!free.empty() && random() % 2 == 0)) {
      ASSERT_EQ(held.emplace_back(pool.take()), *free.begin());
      free.erase(free.begin());
    } else {
      std::swap(held[random() % held.size()], held.back());
      pool.release(held.back());
      free.insert(held.back());
      held.pop_back();
    }
    ASSERT_EQ(pool.free(), std::ssize(free));
  }
}

TEST(PagePool, APageIsFreeOnlyWhenNobodyUsesOrKeepsIt) {
  PagePool pool(1);
  const PageId page = pool.take();
  pool.keep(page);
  pool.release(page);
  EXPECT_EQ(std::tuple(pool.used(), pool.cached(), pool.free()), std::tuple(0, 1, 0));
  EXPECT_ERROR(pool.take(), "1 pages");
  pool.forget(page);
  EXPECT_EQ(pool.take(), page);
}

TEST(Scheduler, APromptGetsWhatTheDecodesLeaveEvenIfItIsAheadOfThem) {
  Scheduler scheduler(dense(10, 16));
  Sequence decoding = sequence_of(counting(3, 500), 10);
  scheduler.add(decoding);
  run_step(scheduler);
  Sequence prompt = sequence_of(counting(100), 100, 1);
  scheduler.add(prompt);
  const std::vector<Chunk> chunks = scheduler.plan().chunks;
  ASSERT_EQ(chunks.size(), 2U);
  EXPECT_EQ(std::tuple(chunks[0].sequence, chunks[0].begin, chunks[0].end), std::tuple(&prompt, 0, 15));
  EXPECT_EQ(std::tuple(chunks[1].sequence, chunks[1].begin, chunks[1].end), std::tuple(&decoding, 3, 4));
  EXPECT_EQ(scheduler.pools().pages.used(), 2);  // pages are taken as they are reached
}

TEST(Scheduler, ARequestWaitsForPagesAndIsNotOvertaken) {
  Scheduler scheduler(dense(3));
  Sequence first = sequence_of(counting(40), 64);
  Sequence large = sequence_of(counting(33, 100), 33);
  Sequence small = sequence_of(counting(2, 200), 2);
  for (Sequence* sequence : {&first, &large, &small}) scheduler.add(*sequence);
  EXPECT_EQ(run_step(scheduler).chunks.size(), 1U);
  scheduler.remove(first, false);
  EXPECT_EQ(run_step(scheduler).chunks.size(), 2U);
}

TEST(Scheduler, AHigherPriorityPreemptsAndTheVictimResumesFromTheCache) {
  Scheduler scheduler({.pages = 10, .sequences = 1, .step_tokens = 512});
  Sequence low = sequence_of(counting(70), 100);
  Sequence high = sequence_of(counting(5, 100), 5, 1);
  scheduler.add(low);
  run_step(scheduler);
  scheduler.add(high);
  EXPECT_EQ(run_step(scheduler).chunks.at(0).sequence, &high);
  EXPECT_EQ(low.preemptions, 1);
  scheduler.remove(high, true);
  EXPECT_EQ(run_step(scheduler).chunks.at(0).begin, 70);
}

TEST(Scheduler, AnEndlessFloodOfHigherPrioritiesStarvesNobody) {
  Scheduler scheduler({.pages = 4, .sequences = 1, .step_tokens = 8});
  Sequence patient = sequence_of({1}, 1, -1);
  scheduler.add(patient);
  int64_t steps = 0;
  for (; patient.computed == 0 && steps < 10 * Scheduler::steps_per_priority; ++steps) {
    Sequence urgent = sequence_of({2}, 1, 1);
    scheduler.add(urgent);
    run_step(scheduler);
    scheduler.remove(urgent, true);
  }
  EXPECT_EQ(steps, 2 * Scheduler::steps_per_priority + 1);
}

TEST(Scheduler, RefusesASequenceThatCouldNeverRun) {
  Scheduler scheduler(dense(2));
  Sequence sequence = sequence_of(counting(2), 65);
  EXPECT_ERROR(scheduler.add(sequence), "65", "64");
}

TEST(PrefixCache, ReusesTheLongestPrefixUpToTheFirstDifferenceAndLosesNoBranch) {
  Scheduler scheduler(dense(12));
  EXPECT_EQ(run_prompt(scheduler, counting(70)), 0);
  EXPECT_EQ(run_prompt(scheduler, counting(40, 100)), 0);
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 70);
  EXPECT_EQ(run_prompt(scheduler, edited(counting(90), 37)), 37);
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 89);
  EXPECT_EQ(run_prompt(scheduler, counting(50, 100)), 40);
}

TEST(PrefixCache, EvictsTheEndOfTheOldestSequenceFirst) {
  Scheduler scheduler(dense(5));
  run_prompt(scheduler, counting(90));
  run_prompt(scheduler, counting(30, 100));
  run_prompt(scheduler, counting(40, 200));
  EXPECT_EQ(run_prompt(scheduler, counting(90)), 64);
}

TEST(PrefixCache, RequestsThatArriveTogetherComputeTheirCommonPromptOnceAndShareItsPages) {
  Scheduler scheduler(dense(20, 128));
  std::vector<Sequence> twins(4, sequence_of(counting(300), 310));
  for (Sequence& twin : twins) scheduler.add(twin);
  int64_t computed = 0;
  while (twins.back().computed == 0) {
    for (const Chunk& chunk : run_step(scheduler).chunks) computed += chunk.size();
  }
  EXPECT_EQ(computed, 300 + 4);
  EXPECT_EQ(scheduler.pools().pages.used(), 10 + 3);
}

TEST(PrefixCache, ARecurrentModelStartsFromItsLastCheckpointBeforeTheDifference) {
  Scheduler scheduler({.pages = 200, .state_slots = 30, .sequences = 2, .step_tokens = 100});
  std::vector<TokenId> turn = counting(1000);
  EXPECT_EQ(run_prompt(scheduler, turn, 5), 0);
  EXPECT_EQ(run_prompt(scheduler, turn), 999);
  EXPECT_EQ(run_prompt(scheduler, edited(turn, 995)), 1000 - 16);
  EXPECT_EQ(run_prompt(scheduler, edited(turn, 900)), 1000 - 512);
  EXPECT_EQ(run_prompt(scheduler, edited(edited(turn, 900), 901)), 900);
  turn.resize(1100, 7);
  EXPECT_EQ(run_prompt(scheduler, turn), 1005);
}

TEST(PrefixCache, AWindowedModelKeepsTheEndOfItsPromptThroughALongAnswer) {
  Scheduler scheduler({.pages = 200, .window = 40, .window_pages = 12, .sequences = 2, .step_tokens = 64});
  EXPECT_EQ(run_prompt(scheduler, counting(1000), 2000), 0);
  EXPECT_EQ(run_prompt(scheduler, edited(counting(1000), 990)), 990);
  EXPECT_EQ(run_prompt(scheduler, edited(counting(1000), 300)), 0);
}

}  // namespace
}  // namespace treadle

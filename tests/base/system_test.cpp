#include "treadle/base/system.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <vector>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/base/pages.h"
#include "treadle/base/thread_pool.h"

namespace treadle {
namespace {

using testing::TemporaryFolder;

TEST(System, ThreadsFollowTheTightestQuotaAboveTheProcess) {
  const TemporaryFolder root;
  const int unlimited = available_processors(root.path());
  root.write("proc/self/cgroup", "0::/pod/container\n");
  root.write("sys/fs/cgroup/pod/container/cpu.max", "max 100000\n");
  EXPECT_EQ(available_processors(root.path()), unlimited);
  root.write("sys/fs/cgroup/pod/cpu.max", "150000 100000\n");
  EXPECT_EQ(available_processors(root.path()), 1);
  EXPECT_EQ(available_cores(root.path()), 1);
}

TEST(System, ThreadsFollowAVersionOneQuota) {
  const TemporaryFolder root;
  const int unlimited = available_processors(root.path());
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(available_processors(root.path()), unlimited);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(available_processors(root.path()), 1);
}

TEST(System, SiblingsCountAsOneCore) {
  const TemporaryFolder root;
  for (int processor = 0; processor < 512; ++processor) {
    root.write(formatted("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor), "0-511\n");
  }
  EXPECT_EQ(available_cores(root.path()), 1);
}

TEST(System, MemoryIsTheLessOfTheMachinesAndTheCgroups) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "0::/job\n");
  root.write("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(available_memory(root.path()), 8000U * 1024);
  root.write("sys/fs/cgroup/job/memory.max", "5000000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1000000\nfile 3000000\n");
  EXPECT_EQ(available_memory(root.path()), 4000000U);
}

TEST(System, MemoryFollowsAVersionOneLimitAndIsNeverNegative) {
  const TemporaryFolder root;
  root.write("proc/meminfo", "MemAvailable: 8000 kB\n");
  root.write("proc/self/cgroup", "no group\n4:memory:/\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(available_memory(root.path()), 3000);
  root.write("sys/fs/cgroup/memory/memory.stat", "total_cache 1\ntotal_rss 2000\n");
  EXPECT_EQ(available_memory(root.path()), 1000);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "0\n");
  EXPECT_EQ(available_memory(root.path()), 0);
}

TEST(System, AnEmptyVariableIsNotSet) {
  constexpr const char* name = "TREADLE_TEST_VARIABLE";
  ::setenv(name, "x", 1);
  EXPECT_EQ(environment(name), "x");
  ::setenv(name, "", 1);
  EXPECT_EQ(environment(name), std::nullopt);
  ::unsetenv(name);
  EXPECT_EQ(environment(name), std::nullopt);
}

TEST(Pages, BeginAtAHugePage) {
  const Pages pages(1);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(pages.data()) % Pages::huge_size, 0);
  EXPECT_GT(peak_resident_memory(), 1 << 20);
}

TEST(Pages, ReserveMoreThanTheyUse) {
  const uint64_t before = peak_resident_memory();
  const Pages pages(size_t{4} << 30);
  pages.data()[size_t{3} << 30] = std::byte{1};
  EXPECT_EQ(pages.data()[12345], std::byte{0});
  EXPECT_LT(peak_resident_memory() - before, 64U << 20);
  EXPECT_ERROR(Pages(size_t{1} << 60), "Cannot reserve 1.0 EiB");
}

TEST(ThreadPool, DoesEachItemOnce) {
  for (const int workers : {1, 2, 5}) {
    ThreadPool pool(workers);
    std::vector<std::atomic<int>> counts(37);
    for (int round = 0; round < 200; ++round) pool.for_each(37, [&](int64_t item) { ++counts[item]; });
    for (const auto& count : counts) ASSERT_EQ(count, 200);
  }
}

TEST(ThreadPool, SleepingWorkersJoinAJob) {
  ThreadPool pool(4);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    std::atomic<int> arrived = 0;
    pool.run([&](int worker) {
      arrived |= 1 << worker;
      while (arrived != 15) std::this_thread::yield();
    });
    EXPECT_EQ(arrived, 15);
  }
}

TEST(ThreadPool, PassesAnErrorOnAndKeepsWorking) {
  ThreadPool pool(3);
  const auto breaks = [](int64_t item) {
    if (item == 7) fail(ErrorKind::numeric, "item {}", item);
  };
  EXPECT_ERROR(pool.for_each(100, breaks), "item 7");
  std::atomic<int64_t> sum = 0;
  pool.for_each(100, [&](int64_t item) { sum += item; });
  EXPECT_EQ(sum, 4950);
  EXPECT_ERROR(ThreadPool(0), "from 1 to 1024");
}

TEST(Interrupt, ACheckHoldsWhileItLives) {
  EXPECT_FALSE(is_interruptible());
  const InterruptCheck outer([] { fail(ErrorKind::io, "stopped"); });
  {
    const InterruptCheck inner(nullptr);
    EXPECT_FALSE(is_interruptible());
    EXPECT_NO_THROW(check_interrupt());
  }
  EXPECT_TRUE(is_interruptible());
  EXPECT_ERROR(check_interrupt(), "stopped");
}

TEST(Interrupt, StopsALongItemOnAnotherWorker) {
  static std::atomic<bool> begun;
  begun = false;
  const InterruptCheck check([] {
    if (begun) fail(ErrorKind::io, "stopped");
  });
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.for_each(50, [&](int64_t /*item*/) { ++done; });
  EXPECT_EQ(done, 50);

  const auto work = [caller = std::this_thread::get_id()](int64_t /*item*/) {
    const bool is_caller = std::this_thread::get_id() == caller;
    if (!is_caller) begun = true;
    while (!begun) std::this_thread::yield();
    if (is_caller) return;
    for (;; check_interrupt()) std::this_thread::yield();
  };
  EXPECT_ERROR(pool.for_each(2, work), "stopped");
}

}  // namespace
}  // namespace treadle

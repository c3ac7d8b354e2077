// How work is cut into tasks and stages, and where weights lie. No result shows these, only time and memory.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cpu/instruction_sets.h"
#include "treadle/backends/cpu/kernel_table.h"
#include "treadle/backends/cpu/read_ahead.h"
#include "treadle/backends/cpu/stages.h"
#include "treadle/backends/cpu/strided.h"
#include "treadle/backends/cpu/training_routines.h"
#include "treadle/core/host_buffer.h"
#include "treadle/ops/linalg/projection.h"

namespace treadle::cpu {
namespace {

using Counts = std::vector<int64_t>;

TEST(Tasks, AreWorthHandingOverAndComeInWholeRoundsOfTheWorkers) {
  const auto tasks = [](int workers, int64_t items, int64_t cost) {
    return Kernel(choose_routines(""), workers).tasks_for(items, cost);
  };
  constexpr int64_t least = 8192;
  EXPECT_EQ(tasks(1, 99, least), 1);
  EXPECT_EQ(tasks(3, 0, least), 1);
  EXPECT_EQ(tasks(3, 2 * least - 1, 0), 1);
  EXPECT_EQ(tasks(3, 2 * least, 0), 2);
  EXPECT_EQ(tasks(3, 2, 99 * least), 2);
  EXPECT_EQ(tasks(3, 16, least / 2), 6);
  EXPECT_EQ(tasks(3, 99, least), 12);
}

TEST(Runs, AreAsLongAsEveryOperandAllows) {
  const Tensor x = Tensor::on_host({{2, 3, 1, 4}});
  const auto lengths = [&](const Tensor& other) {
    Kernel kernel(choose_routines(""), 1);
    Counts counts;
    add_elementwise(kernel, {x, other}, 1, [&](const cpu::Run& run) { counts.push_back(run.count); });
    kernel.phases().at(0).work({});
    return counts;
  };
  EXPECT_EQ(lengths(x), Counts{24});
  EXPECT_EQ(lengths(Tensor::on_host({{1}})), Counts{24});
  EXPECT_EQ(lengths(x.slice(0, 0, 1)), Counts(2, 12));
  EXPECT_EQ(lengths(x.slice(1, 0, 1)), Counts(6, 4));
}

TEST(Stages, SeparateAWriteFromAnyUseOfItsBytes) {
  const auto buffer = allocate_host_buffer(64);
  const Op op = {.name = "test"};
  const auto part = [&](size_t begin, int64_t size) { return Tensor::on_host({{size}, DType::u8}, buffer, begin); };
  const auto step = [&](const Tensor& input, const Tensor& output, const Counts& phases) {
    auto kernel = std::make_unique<Kernel>(choose_routines(""), 2);
    for (const int64_t tasks : phases) kernel->add_phase(static_cast<int>(tasks), {});
    return Step{.node = {.op = &op, .inputs = {input}, .outputs = {output}}, .kernel = std::move(kernel)};
  };
  // The first step reads bytes 0 to 7 and writes 16 to 23.
  const auto after_first = [&](const Tensor& input, const Tensor& output) {
    const std::array steps{step(part(0, 8), part(16, 8), {1, 2}), step(input, output, {4, 8})};
    Counts tasks;
    for (const Stage& stage : plan_stages(steps, true)) tasks.push_back(stage.tasks);
    return tasks;
  };
  const Counts joined{1, 6, 8};
  const Counts apart{1, 2, 4, 8};
  EXPECT_EQ(after_first(part(0, 8), part(8, 8)), joined);
  EXPECT_EQ(after_first(part(24, 8), Tensor::on_host({{64}, DType::u8})), joined);
  EXPECT_EQ(after_first(part(23, 8), part(40, 8)), apart);
  EXPECT_EQ(after_first(part(9, 8), part(40, 8)), apart);
  EXPECT_EQ(after_first({}, part(7, 1)), apart);
}

TEST(Stages, ShareOutEveryTaskOfTheirPhases) {
  const Phase first = {.tasks = 2};
  const Phase second = {.tasks = 3};
  const Stage stage = {.phases = {&first, &second}, .tasks = 5};
  Counts edges;
  for (int worker = 0; worker < 3; ++worker)
    edges.insert(edges.end(), {stage.share(worker, 3).begin, stage.share(worker, 3).end});
  EXPECT_EQ(edges, (Counts{0, 2, 2, 4, 4, 5}));
  EXPECT_EQ(stage.find(1).first, &first);
  const auto [phase, task] = stage.find(2);
  EXPECT_EQ(phase, &second);
  EXPECT_EQ((Counts{task.index, task.count}), (Counts{0, 3}));
}

TEST(ReadAhead, GivesAWorkersNextWeightsOnceAndStaysWithinItsWindow) {
  const std::vector<std::byte> memory(20'000);
  const auto reading = [&](size_t first, size_t each) {
    return Phase{.tasks = 4, .reads = [=, &memory](Task task, Reads& reads) {
                   reads.emplace_back(memory.data() + first + task.index * each, each);
                 }};
  };
  const std::array phases{Phase{}, reading(0, 1500), reading(6000, 0), reading(10'000, 2048), reading(19'000, 10)};
  std::vector<Stage> stages;
  for (const Phase& phase : phases) stages.push_back({.phases = {&phase}, .tasks = phase.tasks});
  ReadAhead ahead(stages, 1, 2, 4024);  // for the last two tasks of each
  const auto starts_and_sizes = [&](size_t stage) {
    Counts counts;
    for (auto piece = ahead.next(stage); !piece.empty(); piece = ahead.next(stage))
      counts.insert(counts.end(), {piece.data() - memory.data(), std::ssize(piece)});
    return counts;
  };
  const Counts first{3000, 1024, 4024, 476, 4500, 1024, 5524, 476, 14'096, 1024};
  EXPECT_EQ(starts_and_sizes(0), first);
  EXPECT_EQ(starts_and_sizes(1), (Counts{15'120, 1024, 16'144, 1024, 17'168, 1024}));
  EXPECT_EQ(starts_and_sizes(2), Counts{});
  EXPECT_EQ(starts_and_sizes(3), (Counts{19'020, 10, 19'030, 10}));
  ahead.rewind();
  EXPECT_EQ(starts_and_sizes(4), Counts{});
  ahead.rewind();
  EXPECT_EQ(starts_and_sizes(0), first);
}

TEST(ReadAhead, LearnsEachByteOfAProjectionsWeightsFromOneTask) {
  const auto backend = make_backend({.threads = 3});
  const Routines& routines = choose_routines("");
  const auto weight = [&](int64_t rows) {
    return Projection::Matrix{backend->load_weight(Tensor::on_host({{rows, 256}}), {.use = WeightUse::matrix})};
  };
  const auto announced = [&](int64_t tokens, Projection projection) {
    projection.x = Tensor::zeros({{tokens, 256}}, *backend);
    const auto kernel = find_kernel(projection.node(), routines, 3);
    Reads reads;
    for (const Phase& phase : kernel->phases()) {
      for (int task = 0; phase.reads && task < phase.tasks; ++task) phase.reads({task, phase.tasks}, reads);
    }
    std::ranges::sort(reads, {}, [](auto run) { return run.data(); });
    const std::byte* first = projection.matrices[0].weight.host_data();  // the others follow it
    const std::byte* end = first;
    for (const auto run : reads) EXPECT_EQ(std::exchange(end, run.data() + run.size()), run.data());
    return (end - first) / 1024;  // rows
  };
  EXPECT_EQ(announced(1, {.matrices = {weight(992), weight(32), weight(320)}}), 992 + 32 + 320);
  EXPECT_EQ(announced(5, {.matrices = {weight(736), weight(736)}, .activation = Activation::silu}), 2 * 736);
  EXPECT_EQ(announced(500, {.matrices = {weight(64)}}), 0);
  EXPECT_EQ(announced(1, {.matrices = {{Tensor::zeros({{64, 256}}, *backend)}}}), 0) << "It is packed in each run.";
}

TEST(InstructionSets, AreThoseThatTheSystemReports) {
  const std::vector<std::string> sets = instruction_sets();
  EXPECT_EQ(choose_routines("").name, sets.back());
#if defined(__x86_64__)
  std::string system;
  std::getline(std::ifstream("/proc/cpuinfo"), system, '\0');
  const auto has = [&](std::initializer_list<const char*> flags) {
    return std::ranges::all_of(flags, [&](const char* flag) { return system.find(flag) != std::string::npos; });
  };
  EXPECT_EQ(std::ranges::count(sets, "avx2"), has({" avx2", " fma", " f16c"}));
  EXPECT_EQ(std::ranges::count(sets, "avx512"), has({" avx512bw", " avx512dq", " avx512vl", " avx512_vnni"}));
#endif
  for (const std::string& set : sets) {
    const bool is_portable =
        &training_routines(choose_routines(set)) == &training_routines(choose_routines("portable"));
    EXPECT_EQ(is_portable, set == "portable");
  }
}

TEST(Pools, TakeMemoryASmallPageAtATime) {
  const auto backend = make_backend({.threads = 1});
  const Tensor pool = backend->allocate_cache({{2048, 1, 32, 64}, DType::f16}, Layout::keys);
  constexpr size_t size = 8 << 20;
  ASSERT_EQ(pool.storage()->size, size);
  pool.host_data()[size / 2] = std::byte{1};
  std::vector<unsigned char> pages(size / ::getpagesize());
  ASSERT_EQ(::mincore(pool.host_data(), size, pages.data()), 0);
  EXPECT_EQ(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }), 1);
}

TEST(Weights, LieEndToEndOnCacheLinesUnlessATableCanStayInItsFile) {
  const auto backend = make_backend({.threads = 2});
  const auto load = [&](int64_t count) { return backend->load_weight(Tensor::on_host({{count}}), {}); };
  const std::array weights{load(16), load(17), load(0), load(1)};
  EXPECT_EQ(weights[1].host_data() - weights[0].host_data(), 64);
  EXPECT_EQ(weights[3].host_data() - weights[1].host_data(), 128);

  const testing::TemporaryFolder folder;
  const auto file = map_host_buffer(folder.write("table", std::string("\0\0\0\0\0\0\x80\x3F\0\0\0\x40", 12)));
  const auto table = [&](size_t offset, int64_t rows) {
    const Tensor source = Tensor::on_host({{rows, 1}}, file, offset).slice(0, rows - 1, rows);
    return backend->load_weight(source, {.use = WeightUse::table});
  };
  EXPECT_EQ(table(4, 2).host_data(), file->data() + 8);
  EXPECT_EQ(table(4, 2).read<float>(), std::vector<float>{2});
  EXPECT_NE(table(2, 1).storage()->buffer, file) << "Floats that are not aligned are copied.";
  EXPECT_ERROR(backend->load_weight(weights[0], {.use = WeightUse::matrix}), "load_weight: f32 [16] is no matrix.");
}

}  // namespace
}  // namespace treadle::cpu

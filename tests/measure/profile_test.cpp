#include "treadle/measure/profile.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/format.h"
#include "treadle/measure/report/html_report.h"
#include "treadle/measure/report/roofline_chart.h"
#include "treadle/measure/report/timeline.h"
#include "treadle/measure/report/wording.h"
#include "treadle/models/load.h"

namespace treadle {
namespace {

// A millisecond reads a million bytes, or does ten million f32 or forty million int8 operations.
const DeviceLimits limits{.bytes_per_s = 1e9, .arithmetic = {{"f32", 1e10}, {"int8", 4e10}}};

/// Two layers of width 64, with 4 heads and 2 KV heads of 16, an MLP of 48 and a vocabulary of 96, all in bf16.
LoadedModel llama() {
  return load_model(testing::fixture("models/llama").string(), {.device = {.threads = 1}, .kv_type = DType::f16});
}

const KernelRow& row_named(const PhaseProfile& phase, const std::string& name) {
  const auto found = std::ranges::find(phase.kernels, name, &KernelRow::name);
  if (found == phase.kernels.end()) throw std::runtime_error("There is no row named " + name);
  return *found;
}

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

/// A step of 20 ms whose kernels take 19.
Profile made_up_profile() {
  PhaseProfile phase{.phase = Phase::decode, .step = {.tokens = 1, .sequences = 1, .duration_ms = 20}, .run_steps = 1};
  phase.step.calls = {{"wide", {"layer", 0}, "int8", {.bytes = 4e6, .operations = 8e6}, 5},
                      {"dense", {"layer", 0}, "f32", {.bytes = 1e6, .operations = 2e7}, 8},
                      {"wide", {"layer", 1}, "int8", {.bytes = 4e6, .operations = 8e6}, 5},
                      {"cached", {"lm_head"}, "f32", {.bytes = 3e6}, 1},
                      {"unseen", {"lm_head"}, "f32", {.bytes = 4, .operations = 1}, 0}};
  phase.kernels = place_on_roofline(phase.step.calls, limits);
  return {.model = "model", .device = "device", .limits = limits, .phases = {phase}};
}

TEST(Roofline, AddsCallsUpAndFindsWhatBoundsThem) {
  const std::vector<KernelRow> rows = made_up_profile().phases[0].kernels;
  const auto summary = [&](size_t i) {
    return std::tuple(rows.at(i).name, rows[i].calls, rows[i].bound, rows[i].fraction_of_limit().value_or(-1));
  };
  EXPECT_EQ(summary(0), std::tuple("wide", 2, Bound::memory, 0.8));
  EXPECT_EQ(summary(1), std::tuple("dense", 1, Bound::compute, 0.25));
  EXPECT_EQ(summary(2), std::tuple("cached", 1, Bound::memory, 3));
  EXPECT_EQ(summary(3), std::tuple("unseen", 1, Bound::memory, -1));
  EXPECT_EQ(largest_loss(rows), &rows[1]) << "not the slowest, but the one furthest beyond its limit";
  EXPECT_EQ(largest_loss(std::span(rows).subspan(2)), nullptr);
  EXPECT_EQ(dominant_arithmetic(rows), "f32");
}

TEST(Roofline, NeedsEveryCeilingThatAKernelUses) {
  const std::vector<KernelCall> calls{{.name = "product", .arithmetic = "fp8"}};
  EXPECT_ERROR(place_on_roofline(calls, limits), "fp8", "no measured ceiling");
  EXPECT_ERROR(place_on_roofline(calls, {}), "bandwidth");
}

TEST(Profile, TakesTheMedianOfTheFullSteps) {
  const auto step = [](int64_t tokens, double ms) { return TimedStep{.tokens = tokens, .duration_ms = ms}; };
  const PhaseProfile chosen =
      median_step(Phase::prefill, {step(512, 900), step(512, 10), step(512, 11), step(3, 1), step(2, 1)});
  EXPECT_EQ(std::tuple(chosen.step.duration_ms, chosen.step_index, chosen.run_steps, chosen.run_ms),
            std::tuple(11, 2, 5, 923));
}

TEST(Profile, CountsWhatTheShapesImply) {
  const Profile profile =
      profile_model(llama(), limits, {.prompt_tokens = 10, .decode_tokens = 1, .depth = 7, .repeat = 1});
  ASSERT_EQ(profile.phases.size(), 2);
  for (const PhaseProfile& phase : profile.phases) {
    const int tokens = phase.phase == Phase::prefill ? 10 : 1;
    const auto expect = [&](const std::string& name, int calls, int bytes, int operations) {
      const KernelRow& row = row_named(phase, name);
      EXPECT_EQ(std::tuple(row.calls, row.cost.bytes, row.cost.operations), std::tuple(calls, bytes, operations))
          << name << " of " << tokens;
    };
    // Two bytes a weight; four for each value of a norm's weight, an input, a residual and an output.
    expect("layer/projection [64+32+32, 64] bf16", 2, 2 * (2 * 128 * 64 + 4 * (64 + tokens * (64 + 128))),
           2 * 2 * tokens * 128 * 64);
    const int rows = tokens + 1;  // after the last layer's attention, only the row that needs logits goes on
    expect("layer/projection [64, 64] bf16", 2, 2 * 2 * 64 * 64 + 4 * rows * (64 + 64 + 64), 2 * rows * 64 * 64);
    expect("layer/projection [48+48, 64] bf16", 2, 2 * (2 * 96 * 64 + 4 * 64) + 4 * rows * (64 + 48),
           2 * rows * 96 * 64);
    expect("layer/projection [64, 48] bf16", 2, 2 * 2 * 64 * 48 + 4 * rows * (48 + 64 + 64), 2 * rows * 64 * 48);
    expect("lm_head/projection [96, 64] bf16", 1, 2 * 96 * 64 + 4 * (64 + 64 + 96), 2 * 96 * 64);

    const int scores = 7 * tokens + tokens * (tokens + 1) / 2;  // of one head
    const KernelRow& attention = row_named(phase, "layer/paged_attention [" + std::to_string(tokens) + ", 4, 16] f16");
    EXPECT_EQ(attention.cost.operations, 2 * 4 * scores * 2 * (16 + 16));
    EXPECT_EQ(row_named(phase, "sample/sample [1, 96] f32").calls, 1);
    EXPECT_LE(phase.step.kernel_ms(), phase.step.duration_ms);
  }
}

TEST(Profile, OfSeveralStepsSaysSoAndCountsNoHeadThatDidNotRun) {
  LoadedModel model = llama();
  model.context = 520;
  const Profile profile = profile_model(model, limits, {.prompt_tokens = 520, .decode_tokens = 0, .repeat = 1});
  ASSERT_EQ(profile.phases.size(), 1);
  const PhaseProfile& phase = profile.phases[0];
  EXPECT_TRUE(contains(describe_step(profile, phase), "512 tokens in"));
  EXPECT_TRUE(contains(describe_step(profile, phase), "step 1 of 2"));
  EXPECT_TRUE(contains(table_notes(phase).at(0), "one of 2 steps"));
  for (const KernelRow& row : phase.kernels) EXPECT_FALSE(row.name.starts_with("lm_head")) << row.name;
}

TEST(Profile, SeesNeitherTheDepthNorTheWarmUp) {
  std::string seen;
  run_benchmark(llama(), {.prompt_tokens = 4,
                          .decode_tokens = 2,
                          .depth = 9,
                          .repeat = 2,
                          .on_step = [&](const StepReport& report) { seen += std::to_string(report.tokens) + " "; },
                          .on_run_end = [&](Phase phase) { seen += std::string(name(phase)) + " "; }});
  EXPECT_EQ(seen, "4 prefill 1 1 decode 4 prefill 1 1 decode ");
  EXPECT_ERROR(profile_model(llama(), limits, {.prompt_tokens = 0, .decode_tokens = 0}), "both lengths are 0");
}

TEST(Wording, StatesTheShareTheLossAndACache) {
  const Profile profile = made_up_profile();
  const PhaseProfile& phase = profile.phases[0];
  EXPECT_EQ(describe_step(profile, phase), "1 token in 20.0 ms (one step). The kernels add up to 95.0% of that.");
  EXPECT_EQ(kernel_table(phase).at(1),
            (std::vector<std::string>{"wide", "2", "10.000", "50%", "8 MB", "16 Mop", "memory", "800 MB/s", "80%"}));
  EXPECT_EQ(kernel_table(phase).at(3).back(), "300%");
  EXPECT_EQ(
      describe_largest_loss(phase),
      "The largest loss in decode is dense: at 25% of the f32 limit, it loses 6.000 ms, which is 30% of the step.");
  ASSERT_EQ(table_notes(phase).size(), 1);
  EXPECT_TRUE(contains(table_notes(phase)[0], "cache"));
  EXPECT_EQ(with_prefix(999.7e6, "B"), "1 GB");
}

TEST(Report, EscapesEveryName) {
  const std::string hostile = "</title><script>\"a\"&'b'\x1b\xff";
  Profile profile = made_up_profile();
  profile.model = profile.device = profile.phases[0].kernels[1].name = hostile;
  profile.limits.arithmetic[0].name = profile.phases[0].kernels[1].arithmetic = hostile;
  const std::string html = html_report(profile);
  for (const char* part : {"<script", "\"a\"", "'b'", "\x1b", "\xff"}) EXPECT_FALSE(contains(html, part)) << part;
  EXPECT_TRUE(
      contains(html, "<h1>Profile of &lt;/title&gt;&lt;script&gt;&quot;a&quot;&amp;&#39;b&#39;\uFFFD\uFFFD</h1>"));
}

TEST(Report, PlotsOnlyWhatALogarithmicAxisCanHold) {
  const std::string chart = roofline_chart(made_up_profile().phases[0], limits);
  for (const char* part : {">wide<", ">dense<", "memory 1 GB/s", "f32 10 Gop/s", "int8 40 Gop/s"}) {
    EXPECT_TRUE(contains(chart, part)) << part;
  }
  for (const char* part : {"cached", "unseen", "nan", "inf"}) EXPECT_FALSE(contains(chart, part)) << part;
}

TEST(Report, DrawsEveryMarkWhereItsAxesSay) {
  // The axes run from half of the least value to twice the greatest, which here are the ceilings' ridges and rates.
  const auto x = [](double intensity) { return 90 + 550 * std::log(intensity / 0.25) / std::log(160 / 0.25); };
  const auto y = [](double rate) { return 430 - 414 * std::log(rate / 2.5e8) / std::log(8e10 / 2.5e8); };
  const std::string chart = roofline_chart(made_up_profile().phases[0], limits);
  const auto expect = [&](const std::string& start, const std::string& later = "") {
    const size_t at = chart.find(start);
    EXPECT_TRUE(at != std::string::npos && contains(chart.substr(at, chart.find('\n', at) - at), later)) << start;
  };
  const auto line = [](double x1, double y1, double x2, double y2) {
    return formatted(R"(x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}")", x1, y1, x2, y2);
  };
  const auto text = [](double left, double baseline, double degrees = 0) {
    return formatted("translate({:.1f} {:.1f}) rotate({:.1f})", left, baseline, degrees);
  };

  for (const double value : {0.5, 1.0, 2.0, 50.0, 100.0}) {
    expect(line(x(value), 16, x(value), 430), value == 1 || value == 100 ? "#d9dee3" : "#f1f3f5");
  }
  expect(line(90, y(5e8), 640, y(5e8)));
  expect(text(x(10), 448), ">10<");
  expect(text(82, y(1e9) + 4), ">1 Gop/s<");
  expect(text(365, 470), "operations for each byte");

  expect(line(90, 430, x(40), y(4e10)));
  const double slope = std::atan2(y(4e10) - 430, x(40) - 90);
  expect(text(90 + 24 * std::cos(slope), 430 + 24 * std::sin(slope), slope * 180 / std::numbers::pi), "memory 1 GB/s");
  expect(line(90, y(1e10), x(10), y(1e10)), "dasharray");
  expect(line(x(40), y(4e10), 640, y(4e10)), "#c4500a");
  expect(text(96, y(1e10) - 5), "f32 10 Gop/s");

  // `dense` does 20 operations a byte at 2.5 Gop/s, in 40% of the step, and is the largest loss.
  expect(formatted(R"(cx="{:.1f}" cy="{:.1f}" r="{:.1f}")", x(20), y(2.5e9), 3 + 9 * std::sqrt(0.4)), "#0072b2");
  expect(line(640, y(2.5e9), 676, y(2.5e9)));
  expect(text(718, y(2.5e9) + 4), ">25%<");
  expect(text(726, y(2.5e9) + 4), R"("700">dense<)");
  expect(text(726, y(1.6e9) + 4), R"("400">wide<)");
  EXPECT_ERROR(roofline_chart({}, {}), "needs a ceiling");
}

TEST(Report, PlotsTheLongestKernelsAndMarksTheLargestLossInItsTable) {
  Profile profile = made_up_profile();
  const std::string html = html_report(profile);
  EXPECT_TRUE(contains(html, "<tr><th>kernel</th>") && contains(html, R"(<tr class="worst"><td>dense</td>)"));
  EXPECT_EQ(html.find("<tr class"), html.rfind("<tr class"));

  PhaseProfile& phase = profile.phases[0];
  for (int index = 1; index <= 21; ++index) {
    phase.kernels.push_back({formatted("k{}", index), "f32", 1, {.bytes = 100, .operations = 1}, 0.05});
  }
  phase.kernels.insert(phase.kernels.begin(), {"brief", "f32", 1, {.bytes = 1, .operations = 1}, 0.03});
  phase.kernels.insert(phase.kernels.begin(), {"no bytes", "f32", 1, {.operations = 1}, 1});
  const std::string chart = roofline_chart(phase, limits);
  EXPECT_TRUE(contains(chart, ">k20<"));
  for (const char* name : {">k21<", "brief", "no bytes"}) EXPECT_FALSE(contains(chart, name)) << name;
}

TEST(Wording, TellsOfSequencesDepthAndKernelsThatBeatTheirLimit) {
  Profile profile = made_up_profile();
  PhaseProfile& phase = profile.phases[0];
  EXPECT_EQ(kernel_table(phase).at(2).at(7), "2.5 Gop/s");
  EXPECT_EQ(kernel_table(phase).at(4).at(7), "-");
  profile.depth = 1000;
  phase.step = {.tokens = 2, .sequences = 2, .duration_ms = 10};
  phase.run_steps = 3;
  EXPECT_TRUE(
      describe_step(profile, phase).starts_with("2 tokens of 2 sequences in 10.0 ms (step 1 of 3, from depth 1,000)"));
  phase.kernels = {{.duration_ms = 1, .bound = Bound::compute, .limit_ms = 1}};
  EXPECT_TRUE(table_notes(phase).empty());
  EXPECT_EQ(describe_largest_loss(phase), "No kernel of decode is slower than its limit.");
  phase.kernels[0].limit_ms = 2;
  ASSERT_EQ(table_notes(phase).size(), 1);
  EXPECT_TRUE(contains(table_notes(phase)[0], "an arithmetic limit"));
  EXPECT_EQ(describe_limits(limits), "memory 1 GB/s, f32 10 Gop/s, int8 40 Gop/s");
  EXPECT_EQ(with_prefix(2e18, "op"), "2e+03 Pop");
  EXPECT_EQ(percent(0.004), "0.4%");
}

TEST(Report, LabelsNeverOverlapOrLeaveTheChart) {
  EXPECT_EQ(spread_apart({10, 50, 51}, 5, 0, 100), (std::vector<double>{10, 50, 55}));
  std::mt19937 random(3);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<double> wanted(1 + random() % 21);
    for (double& position : wanted) position = static_cast<double>(random() % 140) - 20;
    std::ranges::sort(wanted);
    const std::vector<double> placed = spread_apart(wanted, 5, 0, 100);
    ASSERT_GE(placed.front(), 0);
    ASSERT_LE(placed.back(), 100);
    for (size_t i = 1; i < placed.size(); ++i) ASSERT_GE(placed[i] - placed[i - 1], 5);
  }
}

TEST(Timeline, NestsKernelsInLayersInTheStep) {
  using Slice = std::tuple<std::string, double, double>;
  const Json timeline = chrome_timeline(made_up_profile());
  std::vector<Slice> slices;
  for (const Json& event : timeline.at("traceEvents").array()) {
    if (event.at("ph").string() != "X") continue;
    slices.emplace_back(event.at("name").string(), event.at("ts").number(), event.at("dur").number());
  }
  EXPECT_EQ(slices, (std::vector<Slice>{{"decode", 0, 20000},
                                        {"layer 0", 0, 13000},
                                        {"wide", 0, 5000},
                                        {"dense", 5000, 8000},
                                        {"layer 1", 13000, 5000},
                                        {"wide", 13000, 5000},
                                        {"lm_head", 18000, 1000},
                                        {"cached", 18000, 1000},
                                        {"unseen", 19000, 0}}));
}

}  // namespace
}  // namespace treadle

#include "treadle/measure/profile.h"

#include "benchmark_flags.h"
#include "command.h"
#include "console.h"
#include "output_file.h"
#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/measure/report/html_report.h"
#include "treadle/measure/report/timeline.h"
#include "treadle/measure/report/wording.h"

namespace treadle::cli {
namespace {

Json limits_json(const Profile& profile) {
  Json ceilings = Json::Object{};
  for (const auto& [name, rate] : profile.limits.arithmetic) ceilings.set(name, rate);
  const std::string dominant = dominant_arithmetic(profile.phases.front().kernels);
  return Json::Object{{"bytes_per_s", profile.limits.bytes_per_s},
                      {"ops_per_s", ops_per_second(profile.limits, dominant)},
                      {"arithmetic", dominant},
                      {"ops_per_s_by_arithmetic", std::move(ceilings)}};
}

Json kernel_json(const KernelRow& row, Phase phase) {
  const std::optional<double> fraction = row.fraction_of_limit();
  return Json::Object{{"name", row.name},
                      {"phase", name(phase)},
                      {"calls", row.calls},
                      {"duration_ms", row.duration_ms},
                      {"bytes", static_cast<int64_t>(row.cost.bytes)},
                      {"ops", static_cast<int64_t>(row.cost.operations)},
                      {"arithmetic", row.arithmetic},
                      {"bound", name(row.bound)},
                      {"limit_ms", row.limit_ms},
                      {"fraction_of_limit", fraction ? Json(*fraction) : Json()}};
}

Json step_json(const PhaseProfile& phase) {
  const KernelRow* loss = largest_loss(phase.kernels);
  return Json::Object{
      {"tokens", phase.step.tokens},
      {"sequences", phase.step.sequences},
      {"index", phase.step_index},
      {"run_steps", phase.run_steps},
      {"run_ms", phase.run_ms},
      {"kernel_share", phase.step.kernel_ms() / phase.step.duration_ms},
      {"largest_loss", loss ? Json(Json::Object{{"name", loss->name}, {"lost_ms", loss->lost_ms()}}) : Json()}};
}

Json profile_json(const Profile& profile) {
  Json step_ms = Json::Object{{"prefill", nullptr}, {"decode", nullptr}};
  Json steps = step_ms;
  Json::Array kernels;
  for (const PhaseProfile& phase : profile.phases) {
    step_ms.set(name(phase.phase), phase.step.duration_ms);
    steps.set(name(phase.phase), step_json(phase));
    for (const KernelRow& row : phase.kernels) kernels.push_back(kernel_json(row, phase.phase));
  }
  return Json::Object{{"device", profile.device},
                      {"limits", limits_json(profile)},
                      {"step_ms", std::move(step_ms)},
                      {"steps", std::move(steps)},
                      {"kernels", std::move(kernels)}};
}

void print_profile(const Profile& profile) {
  print_table({{"device", profile.device}, {"limits", describe_limits(profile.limits)}});
  for (const PhaseProfile& phase : profile.phases) {
    print(formatted("\n{}: {}\n", name(phase.phase), describe_step(profile, phase)));
    print_figures(kernel_table(phase));
    for (const std::string& text : table_notes(phase)) print(text + "\n");
  }
  print("\n");
  for (const PhaseProfile& phase : profile.phases) print(describe_largest_loss(phase) + "\n");
}

class ProfileCommand : public Command {
 public:
  void declare(Flags& flags) override {
    declare_benchmark_flags(flags, options_);
    flags.output("--report", report_path_, "Write a self-contained HTML page with the roofline charts");
    flags.output("--timeline", timeline_path_, "Write the steps' kernels as a Chrome trace, which Perfetto opens");
    flags.json(json_);
    model_.declare(flags);
  }

  void run() override {
    require_writable(report_path_);
    require_writable(timeline_path_);
    const LoadedModel model = load_for_benchmark(model_, options_);
    if (can_show_status()) show_status("Measuring the device's limits");
    const DeviceLimits limits = model.backend->measure_limits();
    if (can_show_status()) show_status("Timing the kernels");
    const Profile profile = profile_model(model, limits, options_);
    // The files come first, since a reader that leaves early ends the command.
    if (!report_path_.empty()) write_file(report_path_, html_report(profile));
    if (!timeline_path_.empty()) write_file(timeline_path_, chrome_timeline(profile).dump() + "\n");
    if (json_) {
      print_json(profile_json(profile));
    } else {
      print_profile(profile);
    }
    model_.tracing.report();
  }

 private:
  ModelFlags model_;
  BenchmarkOptions options_;
  std::string report_path_;
  std::string timeline_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_profile() { return std::make_unique<ProfileCommand>(); }

}  // namespace treadle::cli

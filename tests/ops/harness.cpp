#include "ops/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "ops/gradient_check.h"
#include "ops/placing.h"
#include "ops/tables.h"
#include "support/webgpu.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/backends/cuda/cuda_backend.h"
#include "treadle/base/format.h"
#include "treadle/base/system.h"
#include "treadle/core/program.h"
#include "treadle/core/tape.h"
#include "treadle/ops/elementwise/binary.h"

namespace treadle::testing {
namespace {

struct Target {
  std::string name;
  std::vector<std::shared_ptr<Backend>> backends;  // which must agree bit for bit
};

Target cpu_target(std::string name, cpu::Options options) {
  Target target{.name = std::move(name)};
  for (const int threads : {1, 3}) {
    options.threads = threads;
    target.backends.push_back(cpu::make_backend(options));
  }
  return target;
}

std::vector<Target> make_targets() {
  std::vector<Target> targets = {cpu_target("composites", {.primitives_only = true})};
  for (const std::string& set : cpu::instruction_sets()) targets.push_back(cpu_target(set, {.instruction_set = set}));
  return targets;
}

// Each comparison returns what is wrong, or nothing.

std::string compare_slice(const Array& actual, const Array& expected, size_t begin, size_t end, double tolerance) {
  double error = 0;
  double size = 0;
  for (size_t i = begin; i < end; ++i) {
    const double got = actual.values[i];
    const double wanted = expected.values[i];
    if (tolerance > 0 && std::isfinite(got) && std::isfinite(wanted)) {
      error += (got - wanted) * (got - wanted);
      size += wanted * wanted;
    } else if (got != wanted && !(std::isnan(got) && std::isnan(wanted))) {
      return formatted("value {} is {}, not {}", i, got, wanted);
    }
  }
  if (error <= tolerance * tolerance * size) return "";
  return formatted("values {} to {} have a relative error of {:.3}, above {}", begin, end, std::sqrt(error / size),
                   tolerance);
}

std::string compare_one(const Array& actual, const Array& expected, double tolerance) {
  if (actual.shape != expected.shape || actual.dtype != expected.dtype ||
      actual.values.size() != expected.values.size()) {
    return formatted("it is {} {}, not {} {}", name(actual.dtype), to_string(actual.shape), name(expected.dtype),
                     to_string(expected.shape));
  }
  const size_t count = actual.values.size();
  const size_t slice = actual.shape.size() > 1 && count > 0 ? count / actual.size(0) : count;
  for (size_t begin = 0; begin < count; begin += slice) {
    if (std::string fault = compare_slice(actual, expected, begin, begin + slice, tolerance); !fault.empty())
      return fault;
  }
  return "";
}

Arrays slices_of(const Arrays& arrays, int64_t token) {
  Arrays slices;
  for (const Array& array : arrays) {
    Shape shape = array.shape;
    shape[0] = 1;
    Array& slice = slices.emplace_back(result_of(shape, array.dtype));
    std::copy_n(array.values.begin() + token * std::ssize(slice.values), slice.values.size(), slice.values.begin());
  }
  return slices;
}

Arrays run_eagerly(const Row& row, Backend& backend, bool each_token_alone) {
  const Tensors inputs = place(row.inputs, backend);
  write_inputs(row.inputs, inputs);
  Arrays outputs = read(row.call(inputs));
  for (int64_t token = 0; each_token_alone && token < outputs.at(0).size(0); ++token) {
    const std::string fault = compare(read(row.alone(inputs, token)), slices_of(outputs, token), 0);
    if (fault.empty()) continue;
    ADD_FAILURE() << "Token " << token << " differs alone and in the batch: " << fault;
    break;
  }
  return outputs;
}

bool is_composite(std::string_view name) {
  return std::ranges::any_of(registered_ops(), [&](const Op* op) { return op->name == name && op->expand != nullptr; });
}

/// The outputs of the last run, in which whatever an earlier one left behind shows.
Arrays run_captured(const Row& row, Backend& backend, int runs) {
  const Tensors inputs = place(row.inputs, backend);
  Program program = Program::capture(backend, [&] { return row.call(inputs); });
  const auto is_own = [&](const Step& step) { return step.node.op->name == row.op; };
  EXPECT_TRUE(std::ranges::any_of(program.steps(), is_own) || is_composite(row.op)) << "The row does not use its op.";
  for (int run = 0; run < runs; ++run) {
    write_inputs(row.inputs, inputs);
    program.run();
  }
  return read(program.outputs());
}

void check(const Row& row, const Arrays& expected, const Target& target) {
  SCOPED_TRACE(formatted("{} ({}) on {}", row.op, row.label, target.name));
  ::testing::Test::RecordProperty("on_" + target.name, target.backends.front()->description());
  try {
    const Arrays eager = run_eagerly(row, *target.backends.front(), row.alone != nullptr);
    EXPECT_EQ(compare(eager, expected, row.tolerance), "");
    for (const auto& backend : target.backends) {
      const int runs = backend == target.backends.front() ? 2 : 1;
      EXPECT_EQ(compare(run_captured(row, *backend, runs), eager, 0), "") << "Replayed on " << backend->description();
    }
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
}

/// A GPU picks kernels by batch size and fuses with other rounding, so each way to run is held to the reference. Only
/// the runs of one program, launched one by one and then as a graph, must agree bit for bit.
void check_on_gpu(const Row& row, const Arrays& expected, Backend& backend, bool warpgroups = false) {
  SCOPED_TRACE(formatted("{} ({}) on {}", row.op, row.label, backend.description()));
  const double tolerance = std::max({row.tolerance, row.gpu_tolerance, warpgroups ? row.warpgroup_tolerance : 0});
  try {
    const Tensors inputs = place(row.inputs, backend);
    write_inputs(row.inputs, inputs);
    EXPECT_EQ(compare(read(row.call(inputs)), expected, tolerance), "");
    if (const int64_t last = expected.at(0).shape.empty() ? -1 : expected[0].size(0) - 1; row.alone && last >= 0) {
      EXPECT_EQ(compare(read(row.alone(inputs, last)), slices_of(expected, last), tolerance), "") << "Alone";
    }
    const Arrays launched = run_captured(row, backend, 1);
    EXPECT_EQ(compare(launched, expected, tolerance), "") << "Captured";
    if (environment("TREADLE_SKIP_REPLAYS")) return;  // for a slow checker, which has now seen each kernel
    EXPECT_EQ(compare(run_captured(row, backend, 3), launched, 0), "") << "Replayed as a graph";
  } catch (const Error& error) {
    ADD_FAILURE() << error.what();
  }
}

class Table {
 public:
  using Fill = void (*)(Rows&, Random&);

  explicit Table(Fill fill) : fill_(fill) {}

  const Rows& rows() {
    Random random;
    if (rows_.empty()) fill_(rows_, random);
    return rows_;
  }

 private:
  Fill fill_;
  Rows rows_;
};

std::vector<Table>& tables() {
  static std::vector<Table> instance;
  return instance;
}

/// From an op's name.
std::map<std::string, std::string>& reasons_for_no_gradient() {
  static std::map<std::string, std::string> instance;
  return instance;
}

class TableTest : public ::testing::Test {
 public:
  explicit TableTest(size_t index) : index_(index) {}

  void TestBody() override {
    const std::vector<Target> targets = make_targets();
    const Rows& rows = tables()[index_].rows();
    EXPECT_FALSE(rows.empty());
    for (const Row& row : rows) {
      const Arrays expected = row.reference(row.inputs);
      for (const Target& target : targets) check(row, expected, target);
    }
  }

 private:
  size_t index_;
};

/// Whether the row's gradient is to be checked.
bool is_differentiable(const Row& row) {
  return !reasons_for_no_gradient().contains(row.op) && !varied_inputs(row).empty();
}

bool any_floats(const Arrays& arrays) {
  return std::ranges::any_of(arrays, [](const Array& x) { return x.defined() && tape::carries_gradient(x.dtype); });
}

class GradientTest : public ::testing::Test {
 public:
  explicit GradientTest(size_t index) : index_(index) {}

  void TestBody() override {
    const std::vector<Target> targets = make_targets();
    std::vector<Backend*> backends;
    for (const Target& target : targets) backends.push_back(target.backends.front().get());
    std::map<std::string, bool> told;  // for each op, whether any row could have shown a wrong gradient
    for (const Row& row : tables()[index_].rows()) {
      if (!is_differentiable(row)) continue;
      const GradientVerdict verdict = check_gradient(row, backends, *targets.back().backends.back());
      EXPECT_EQ(verdict.fault, "") << row.op << " (" << row.label << "). A reference must read `in` and not round.";
      if (verdict.has_float_output) told[row.op] |= verdict.telling;
    }
    for (const auto& [op, telling] : told) EXPECT_TRUE(telling) << "No row of " << op << " tests its gradient.";
  }

 private:
  size_t index_;
};

class CudaTableTest : public ::testing::Test {
 public:
  CudaTableTest(size_t index, cuda::Options options) : index_(index), options_(std::move(options)) {}

  void TestBody() override {
    if (const auto reason = cuda::why_unusable()) GTEST_SKIP() << *reason;
    const auto backend = cuda::make_backend(options_);
    for (const Row& row : tables()[index_].rows()) {
      if (row.cpu_only) continue;
      check_on_gpu(row, row.reference(row.inputs), *backend, options_.instruction_set != "sm80");
    }
  }

 private:
  size_t index_;
  cuda::Options options_;
};

/// Blocks that only the repacking of weights reads: those with a codebook, and those of checkpoints.
bool is_refused_by_webgpu(const Array& x) {
  const bool is_coded = x.dtype >= DType::iq1_s && x.dtype <= DType::tq1_0;
  const bool is_weight = x.placement == Placement::matrix || x.placement == Placement::table;
  return (is_coded || x.dtype > DType::tq2_0) && !is_weight;
}

class WebGpuTableTest : public ::testing::Test {
 public:
  WebGpuTableTest(size_t index, bool baseline) : index_(index), baseline_(baseline) {}

  void TestBody() override {
    NEEDS_WEBGPU();
    for (const Row& row : tables()[index_].rows()) {
      if (!suits_webgpu(row)) continue;
      check_on_gpu(row, row.reference(row.inputs), *shared_webgpu(baseline_));
    }
  }

 private:
  size_t index_;
  bool baseline_;
};

TEST(Harness, EveryRegisteredOpHasARow) {
  std::set<std::string> tested;
  for (const Row* row : all_rows()) {
    tested.insert(row->op);
    if (is_differentiable(*row)) tested.insert(row->gradient_ops.begin(), row->gradient_ops.end());
  }
  for (const Op* op : registered_ops()) EXPECT_EQ(tested.erase(std::string(op->name)), 1) << op->name << " has no row.";
  for (const std::string& op : tested) ADD_FAILURE() << "A row names " << op << ", which is not registered.";
}

TEST(Harness, EveryOpOfFloatsHasAGradientCheckOrAReason) {
  std::set<std::string> covered;
  for (const auto& [op, reason] : reasons_for_no_gradient()) covered.insert(op);
  for (const Row* row : all_rows()) {
    if (is_differentiable(*row)) covered.insert(row->op);
  }
  for (const Row* row : all_rows()) {
    if (covered.contains(row->op) || !any_floats(row->inputs) || !any_floats(row->reference(row->inputs))) continue;
    ADD_FAILURE() << row->op << " has no row whose gradient is checked, and no NO_GRADIENT line.";
    covered.insert(row->op);
  }
}

TEST(Harness, NoticesWrongGradients) {
  const auto backend = cpu::make_backend({.threads = 1});
  const auto fault_of = [&](const std::function<Tensor(const Tensor&)>& square) {
    const Row row = {.inputs = {Random().uniform({50})},
                     .call = [&](const Tensors& in) -> Tensors { return {square(in[0])}; },
                     .reference =
                         [](Arrays in) {
                           for (double& value : in[0].values) value *= value;
                           return in;
                         }};
    return check_gradient(row, {backend.get()}, *backend).fault;
  };
  EXPECT_EQ(fault_of([](const Tensor& x) { return x * x; }), "");
  EXPECT_NE(fault_of([](const Tensor& x) { return x * x.detach(); }), "");
  EXPECT_NE(fault_of([](const Tensor& x) { return x * x + 0.01 * (x - x.detach()); }), "");
  EXPECT_NE(fault_of([](const Tensor& x) { return (x * x).detach(); }), "");
}

TEST(Harness, NoticesWrongResults) {
  const Array expected = array_of({2, 2}, {1e6, 1e6, 1, NAN});
  EXPECT_EQ(compare_one(expected.with(2, 1.0001), expected, 1e-3), "");
  EXPECT_NE(compare_one(expected.with(2, 1.01), expected, 1e-3), "") << "A large slice must not hide a small one.";
  EXPECT_NE(compare_one(expected.with(2, 1.0001), expected, 0), "");
  EXPECT_NE(compare_one(expected.with(0, NAN), expected, 1e-3), "");
  EXPECT_NE(compare_one(expected.with(3, 0), expected, 1e-3), "");
  EXPECT_NE(compare_one(array_of({4}, expected.values), expected, 1e-3), "");
}

}  // namespace

std::string compare(const Arrays& actual, const Arrays& expected, double tolerance) {
  if (actual.empty() || actual.size() != expected.size()) {
    return formatted("there are {} outputs, and the reference has {}", actual.size(), expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string fault = compare_one(actual[i], expected[i], tolerance);
    if (!fault.empty()) return formatted("output {}: {}", i, fault);
  }
  return "";
}

std::vector<const Row*> all_rows() {
  std::vector<const Row*> rows;
  for (Table& table : tables()) {
    for (const Row& row : table.rows()) rows.push_back(&row);
  }
  return rows;
}

bool suits_webgpu(const Row& row) { return !row.cpu_only && std::ranges::none_of(row.inputs, is_refused_by_webgpu); }

bool register_no_gradient(const char* reason, std::initializer_list<const char*> ops) {
  for (const char* op : ops) reasons_for_no_gradient()[op] = reason;
  return true;
}

bool register_table(const char* name, void (*fill)(Rows& rows, Random& random), const char* file, int line) {
  const size_t index = tables().size();
  tables().emplace_back(fill);
  ::testing::RegisterTest("Ops", name, nullptr, nullptr, file, line, [index] { return new TableTest(index); });
  ::testing::RegisterTest("Gradients", name, nullptr, nullptr, file, line, [index] { return new GradientTest(index); });
  const auto add_cuda = [&](const char* suite, const cuda::Options& options) {
    ::testing::RegisterTest(suite, name, nullptr, nullptr, file, line,
                            [=] { return new CudaTableTest(index, options); });
  };
  add_cuda("CudaOps", {.threads = 2});
  add_cuda("CudaSm80Ops", {.threads = 2, .instruction_set = "sm80"});
  if (std::string_view(name).starts_with("PagedAttention")) {  // the one op with a kernel for this alone
    add_cuda("CudaDeterministicOps", {.threads = 2, .deterministic = true});
  }
  for (const bool baseline : {false, true}) {
    ::testing::RegisterTest(baseline ? "WebGpuBaselineOps" : "WebGpuOps", name, nullptr, nullptr, file, line,
                            [=] { return new WebGpuTableTest(index, baseline); });
  }
  return true;
}

}  // namespace treadle::testing

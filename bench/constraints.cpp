// Measures the share of decoding that goes to a JSON Schema's masks. They are timed inside the steps, because the
// difference between two whole runs is mostly noise.
//
//   constraints HuggingFaceTB/SmolLM2-135M-Instruct 2
#include <cstdio>
#include <string>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/engine/engine.h"
#include "treadle/models/load.h"
#include "treadle/text/reply_format.h"

namespace {

using namespace treadle;

constexpr int64_t most_tokens = 192;
constexpr const char* prompt =
    "List five cities in JSON, each with its name, its population, the date of its founding and a long description.";

class TimedState final : public ConstraintState {
 public:
  TimedState(std::unique_ptr<ConstraintState> inner, double& total_ms)
      : inner_(std::move(inner)), total_ms_(total_ms) {}

  void fill_mask(std::span<uint32_t> mask) override {
    timed([&] { inner_->fill_mask(mask); });
  }
  void accept(TokenId id) override {
    timed([&] { inner_->accept(id); });
  }
  bool may_end() const override { return inner_->may_end(); }
  std::unique_ptr<ConstraintState> clone() const override {
    return std::make_unique<TimedState>(inner_->clone(), total_ms_);
  }

 private:
  void timed(const auto& work) {
    const double start_ms = now_ms();
    work();
    total_ms_ += now_ms() - start_ms;
  }

  std::unique_ptr<ConstraintState> inner_;
  double& total_ms_;
};

struct TimedConstraint final : Constraint {
  std::unique_ptr<ConstraintState> start() const override {
    return std::make_unique<TimedState>(inner->start(), total_ms);
  }

  std::shared_ptr<const Constraint> inner;
  mutable double total_ms = 0;
};

std::string cities(const std::string& description) {
  return R"({"minItems": 5, "items": {"required": ["name", "population", "founded", "description"], "properties": {
      "name": {"type": "string"}, "population": {"type": "integer", "minimum": 0, "maximum": 50000000},
      "founded": {"format": "date"}, "description": {"minLength": 80)" +
         description + "}}}}";
}

void measure(const std::string& model, int threads) {
  Engine engine(load_model(model, {.device = {.device = "cpu", .threads = threads}, .context = 512}));
  const ReplyFormat format(*engine.model().text);
  std::puts("schema           compile ms   tokens   step ms   mask ms   share");
  for (const auto& [name, schema] : {std::pair<std::string, std::string>{"JSON mode", R"({"type": "object"})"},
                                     {"records", cities("")},
                                     {"with maxLength", cities(R"(, "maxLength": 2000)")},
                                     {"and a pattern", cities(R"(, "maxLength": 2000, "pattern": "^[\\w ,.]+$")")}}) {
    const auto constraint = std::make_shared<TimedConstraint>();
    const double start_ms = now_ms();
    constraint->inner = format.json_constraint(Json::parse(schema, name));
    const double compile_ms = now_ms() - start_ms;
    const Result result =
        engine.chat({{"user", prompt}}, {.max_tokens = most_tokens, .temperature = 0, .constraint = constraint}).wait();
    const auto tokens = static_cast<double>(result.tokens.size());
    const double step_ms = result.decode_ms / (tokens - 1);
    const double mask_ms = constraint->total_ms / tokens;
    std::puts(formatted("{:17}{:10.1f}{:9}{:10.2f}{:10.3f}{:7.1f}%", name, compile_ms, tokens, step_ms, mask_ms,
                        100 * mask_ms / step_ms)
                  .c_str());
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 3) throw Error(ErrorKind::invalid_argument, "usage: constraints MODEL THREADS");
  measure(arguments[1], std::stoi(arguments[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

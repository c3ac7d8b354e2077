#include "treadle/train/trainer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/trace.h"
#include "treadle/core/autograd.h"
#include "treadle/models/location.h"
#include "treadle/optim/gradients.h"
#include "treadle/train/checkpoint.h"
#include "treadle/train/device_group.h"
#include "treadle/train/optimizers.h"
#include "treadle/train/output_folder.h"
#include "treadle/train/passes.h"
#include "treadle/train/plan.h"
#include "treadle/train/preparation.h"

namespace treadle::train {
namespace {

constexpr double save_interval_ms = 5 * 60 * 1000;

/// Only the leading rank has one, and the others write nothing before it has accepted the folder.
std::unique_ptr<OutputFolder> claim_output(const TrainOptions& options, Group& group) {
  auto folder = group.leads() ? std::make_unique<OutputFolder>(options.output, options.resume) : nullptr;
  group.wait_for_all();
  return folder;
}

template <class Value>
Value leader_value(Value value, Group& group) {
  group.broadcast(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

}  // namespace

class Trainer::Run {
 public:
  Run(const TrainOptions& options, std::shared_ptr<Group> group)
      : group_(std::move(group)),
        options_(options_of_rank(options, *group_)),
        folder_(claim_output(options_, *group_)),
        model_(load_trainable(options_)),
        corpus_(load_corpus(options_, model_.loaded(), group_->size())),
        plan_(options_, model_, corpus_, group_->size()),
        order_(corpus_, plan_.split.training, plan_.step_rows, options_.trainable.seed),
        optimizer_(make_optimizer(options_.optimizer, model_, plan_.weight_decay)),
        passes_(model_.loaded(), options_.recompute, plan_.balance_weight, reporter(), precision()),
        state_{.settings = plan_.settings, .arithmetic = arithmetic()} {
    const uint64_t digest = Digest().add(plan_.settings.dump()).add(plan_.evaluate_every).value();
    if (leader_value(digest, *group_) != digest) {
      fail(ErrorKind::invalid_argument, "Rank {} has another model, other data or other settings than rank 0.",
           group_->rank());
    }
    group_ = on_devices(group_, *model_.loaded().backend);
    if (folder_) model_.check_output(options_.output);
    describe();
    if (options_.resume) resume();
    capture_update();
    if (folder_) folder_->begin(state_.history);
  }

  const History& run(const Observer& observer) {
    observer_ = observer;
    saved_ms_ = now_ms();
    try {
      bool going = true;
      while (going && done() < plan_.steps) going = step();
      if (going) finish();
    } catch (const Error& error) {
      if (!folder_ || saved_step_ < 0) throw;
      fail(error.kind(), "{} The checkpoint of step {} is kept in {}{}.", error.what(), saved_step_,
           working_folder(options_.output).string(),
           error.kind() == ErrorKind::numeric ? "" : ", and --resume goes on from it");
    }
    return state_.history;
  }

  int64_t steps() const { return plan_.steps; }
  const TrainableModel& model() const { return model_; }

 private:
  const Reporter& reporter() const { return options_.trainable.load.reporter; }
  int64_t done() const { return std::ssize(state_.history.steps); }

  DType precision() const { return precision_on(*model_.loaded().backend, options_); }

  /// What changes a run's rounding, and nothing else.
  Json arithmetic() const {
    Json::Object parts = {{"ranks", group_->size()}, {"pass_tokens", options_.pass_tokens}};
    if (const std::string device(model_.loaded().backend->name()); device != "cpu")
      parts.emplace_back("device", device);
    if (precision() != DType::f32) parts.emplace_back("precision", std::string(name(precision())));
    return parts;
  }

  void describe() const {
    const std::string notes = joined(corpus_.notes(), "; ");
    const Split& split = plan_.split;
    reporter().note(formatted("{} ({}): {} tokens to train on, {} of them learned, and {} held out.",
                              options_.data.string(), notes, with_commas(total_rows(corpus_, split.training)),
                              with_commas(corpus_.targets() - total_targets(corpus_, split.held_out)),
                              with_commas(total_rows(corpus_, split.held_out))));
    int64_t values = 0;
    for (const ModelParameter& parameter : model_.parameters()) values += parameter.tensor.count();
    const char* kind = is_configuration(options_.model) ? "all weights from random values" : "all weights";
    reporter().note(formatted("Training {} ({} values) for {} step{} of up to {} tokens, on {}{}{}.",
                              model_.is_adapter() ? "a LoRA" : kind, with_commas(values), with_commas(plan_.steps),
                              plan_.steps == 1 ? "" : "s", with_commas(plan_.step_rows),
                              model_.loaded().backend->description(), precision() == DType::bf16 ? ", in bf16" : "",
                              group_->size() > 1 ? formatted(", in each of {} ranks", group_->size()) : ""));
    if (const size_t samples = StepOrder(order_).next().size(); std::cmp_less(samples, group_->size())) {
      reporter().note(
          "A step has fewer samples than there are ranks, so some wait. Raise --batch-tokens, or lower --context.");
    }
  }

  /// The leading rank reads the checkpoint, so the others need not share its disk.
  void resume() {
    if (!leader_value(folder_ && folder_->has_checkpoint(), *group_)) {
      return reporter().note(formatted("{} has no checkpoint yet, so the run starts anew.", options_.output.string()));
    }
    if (folder_) {
      RunState saved = load_checkpoint(folder_->checkpoint(), plan_.settings, *optimizer_);
      const bool exact = saved.arithmetic == state_.arithmetic;
      state_.history = std::move(saved.history);
      reporter().note(
          formatted("Resuming after step {}{}.", with_commas(done()),
                    exact ? "" : ", with other ranks, --pass-tokens, device or precision, and so with other rounding"));
    }
    if (group_->size() > 1) share_checkpoint();
    saved_step_ = done();
    for (int64_t step = 0; step < done(); ++step) order_.next();
  }

  void share_checkpoint() {
    std::string text = Json(state_.history.lines()).dump();
    text.resize(leader_value(text.size(), *group_));
    group_->broadcast(std::as_writable_bytes(std::span(text)));
    state_.history = History::from_lines(Json::parse(text, "The history").array());
    for (const optim::NamedTensor& each : checkpoint_tensors(*optimizer_)) {
      std::vector<std::byte> bytes(each.tensor.bytes());
      each.tensor.read_bytes(bytes);
      group_->broadcast(bytes);
      each.tensor.write_bytes(bytes);
    }
  }

  void capture_update() {
    Backend& backend = *model_.loaded().backend;
    for (const Tensor& parameter : optimizer_->values()) gradients_.push_back(gradient_of(parameter));
    scale_ = Tensor::zeros({}, backend);
    norm_ = Program::capture(backend, [&] { return std::vector{optim::gradient_norm(gradients_)}; });
    update_ = Program::capture(backend, [&] {
      optimizer_->step(gradients_, scale_);
      for (const Tensor& parameter : optimizer_->values()) clear_gradient(parameter);
      return std::vector<Tensor>{};
    });
  }

  struct Share {
    Indices samples;          // of all ranks
    std::vector<Pack> packs;  // of this one
  };

  Share share_of(const Indices& samples) const {
    const Indices own = share_of_rank(corpus_, samples, group_->rank(), group_->size());
    return {samples, pack_samples(corpus_, own, options_.pass_tokens)};
  }

  /// The mean loss, or nothing where a rank was asked to stop. Even then some pass has shown that the weights are
  /// sound.
  std::optional<double> mean_loss(const Share& share, double (Passes::*pass)(const Pack&, const Pack*),
                                  const Pack* after = nullptr) {
    std::array<double, 2> sums = {};
    auto& [loss, stops] = sums;
    for (const Pack& pack : share.packs) {
      loss += (passes_.*pass)(pack, &pack == &share.packs.back() ? after : &pack + 1);
      stops = observer_.should_stop && observer_.should_stop() ? 1 : 0;
      if (stops > 0) break;
    }
    group_->sum(sums);
    require_finite(loss, "loss");
    if (stops > 0) return std::nullopt;
    return loss / static_cast<double>(total_targets(corpus_, share.samples));
  }

  void require_finite(double value, std::string_view what) {
    if (std::isfinite(value)) return;
    if (folder_) folder_->draw(state_.history);
    group_->wait_for_all();
    fail(ErrorKind::numeric, "The {} is not finite after step {}, so the run stops. Try a lower --learning-rate.", what,
         with_commas(done()));
  }

  /// Says whether the run goes on, as does the next.
  bool evaluate() {
    std::vector<HeldOutLoss>& losses = state_.history.held_out;
    if (plan_.split.held_out.empty() || (!losses.empty() && losses.back().step == done())) return true;
    const std::optional<double> loss = mean_loss(share_of(plan_.split.held_out), &Passes::measure);
    if (!loss) return stop();
    losses.push_back({done(), *loss});
    if (folder_) folder_->log(losses.back().to_json());
    if (folder_ && observer_.on_held_out) observer_.on_held_out(losses.back());
    return true;
  }

  /// Packs the next step while a GPU is still busy with the update of the last, and returns its first pack. That is
  /// null where something else comes between the two.
  const Pack* look_ahead() {
    const bool evaluates = !plan_.split.held_out.empty() && (done() + 1) % plan_.evaluate_every == 0;
    if (evaluates || done() + 1 == plan_.steps) return nullptr;
    const std::vector<Pack>& packs = upcoming_.emplace(share_of(order_.next())).packs;
    return packs.empty() ? nullptr : packs.data();
  }

  bool step() {
    if (done() % plan_.evaluate_every == 0 && !evaluate()) return false;
    double start_ms = now_ms();
    const Share share = upcoming_ ? *std::exchange(upcoming_, std::nullopt) : share_of(order_.next());
    const Indices& samples = share.samples;
    const std::optional<double> loss = mean_loss(share, &Passes::accumulate, look_ahead());
    if (!loss) return stop();
    group_->sum(gradients_);
    norm_->run();
    const auto targets = static_cast<double>(total_targets(corpus_, samples));
    const double norm = norm_->outputs()[0].read<float>()[0] / targets;
    require_finite(norm, "gradient");

    // Only now are the weights of the step before known to be good.
    if (save_is_due()) {
      const double paused_ms = now_ms();
      save();
      start_ms += now_ms() - paused_ms;
    }
    const double rate = plan_.schedule(done());
    const double clipping = options_.clip > 0 ? std::min(1.0, options_.clip / (norm + 1e-6)) : 1;
    scale_.write(std::vector{static_cast<float>(clipping / targets)});
    optimizer_->set_learning_rate(rate);
    update_->run();

    state_.history.steps.push_back({.step = done() + 1,
                                    .loss = *loss,
                                    .learning_rate = rate,
                                    .gradient_norm = norm,
                                    .tokens = total_rows(corpus_, samples),
                                    .seconds = (now_ms() - start_ms) / 1000});
    if (folder_) folder_->log(state_.history.steps.back().to_json());
    if (folder_ && observer_.on_step) observer_.on_step(state_.history);
    return true;
  }

  bool save_is_due() const {
    if (done() == 0) return false;
    return options_.save_every ? done() % *options_.save_every == 0 : now_ms() - saved_ms_ >= save_interval_ms;
  }

  void save() {
    if (!folder_ || saved_step_ == done()) return;
    save_checkpoint(folder_->checkpoint(), state_, *optimizer_);
    saved_step_ = done();
    saved_ms_ = now_ms();
    folder_->draw(state_.history);
  }

  /// No rank leaves, and so ends the job, before the checkpoint is whole.
  bool stop() {
    save();
    group_->wait_for_all();
    return false;
  }

  void finish() {
    observer_.should_stop = nullptr;  // all that is left is to save
    evaluate();
    // Some loss must show that the last update was sound.
    if (plan_.split.held_out.empty()) mean_loss(share_of(order_.next()), &Passes::measure);
    save();
    if (folder_) {
      folder_->draw(state_.history);
      model_.save(options_.output);
    }
    group_->wait_for_all();
  }

  std::shared_ptr<Group> group_;
  TrainOptions options_;
  std::unique_ptr<OutputFolder> folder_;
  TrainableModel model_;
  Corpus corpus_;
  Plan plan_;
  StepOrder order_;
  std::unique_ptr<optim::Optimizer> optimizer_;
  Passes passes_;
  RunState state_;
  Observer observer_;
  std::optional<Share> upcoming_;

  std::vector<Tensor> gradients_;  // sums over the step's targets
  Tensor scale_;
  std::optional<Program> norm_;
  std::optional<Program> update_;
  int64_t saved_step_ = -1;
  double saved_ms_ = 0;
};

Trainer::Trainer(const TrainOptions& options, std::shared_ptr<Group> group)
    : run_(std::make_unique<Run>(options, group ? std::move(group) : std::make_shared<Group>())) {}

Trainer::~Trainer() = default;

const History& Trainer::run(const Observer& observer) { return run_->run(observer); }
int64_t Trainer::steps() const { return run_->steps(); }
const TrainableModel& Trainer::model() const { return run_->model(); }

}  // namespace treadle::train

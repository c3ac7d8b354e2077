// From a task to the engine's requests, and from their tokens to a responder.
#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/server/responder.h"
#include "treadle/server/routes.h"

namespace treadle::server {
namespace {

class GenerationJob : public Job {
 public:
  struct Setup {
    std::shared_ptr<Call> call;
    std::shared_ptr<Responder> responder;
    Engine& engine;
    const TokenSource& source;
    std::vector<Request> requests;  // one for each choice
    std::shared_ptr<void> places;
    bool streams = false;
  };

  explicit GenerationJob(Setup setup) : setup_(std::move(setup)) {}

  bool advance() override {
    if (setup_.call->has_ended()) return false;  // dropping a stream cancels it
    try {
      for (Request& request : std::exchange(setup_.requests, {})) {
        choices_.push_back({setup_.source(setup_.engine, std::move(request))});
      }
      return deliver();
    } catch (...) {
      setup_.call->post_failure(own_failure(std::current_exception()));
      return false;
    }
  }

 private:
  struct Running {
    Stream stream;
    bool started = false;
    bool ended = false;
  };

  bool deliver() {
    std::vector<Update> updates;
    for (size_t index = 0; index < choices_.size(); ++index) {
      if (auto update = collect(choices_[index])) {
        update->choice = index;
        ended_ += update->end ? 1 : 0;
        updates.push_back(std::move(*update));
      }
    }
    const bool goes_on = ended_ < choices_.size();
    if (!goes_on) setup_.places.reset();  // before the client can send its next request
    if (!updates.empty()) {
      setup_.call->post([responder = setup_.responder, updates = std::move(updates)] { responder->apply(updates); });
    }
    return goes_on;
  }

  std::optional<Update> collect(Running& choice) {
    const Result& result = choice.stream.result();
    const bool finished = choice.stream.finished();
    if (choice.ended || (result.tokens.empty() && !finished)) return std::nullopt;
    if (first_token_ms_ == 0) first_token_ms_ = now_ms();
    if (!setup_.streams && !finished) return std::nullopt;

    Update update = {.first_token_ms = first_token_ms_};
    if (!std::exchange(choice.started, true)) update.start = result;
    while (auto piece = choice.stream.poll()) update.pieces.push_back(std::move(*piece));
    if (finished) update.end = result;
    choice.ended = finished;
    if (update.pieces.empty() && !finished) return std::nullopt;
    return update;
  }

  Setup setup_;
  std::vector<Running> choices_;
  size_t ended_ = 0;
  double first_token_ms_ = 0;
};

void check(const Request& request, ServedModel& model) {
  const int64_t tokens = std::ssize(request.prompt);
  const int64_t context = model.context();
  if (tokens > context || (tokens == context && request.options.max_tokens != 0)) {
    // Agents look for these words, or for this code, and then shorten their history.
    throw HttpError(
        400,
        formatted("The prompt is too long: {} tokens {} {}, the context of {}{}. Shorten it or raise --context.",
                  tokens, tokens > context ? ">" : "=", context, model.name(),
                  tokens > context ? "" : ", which must also hold the answer"),
        "context_length_exceeded");
  }
  model.engine().check(request);
}

}  // namespace

void generate(const RouteInput& input, Translation translation) {
  const Task& task = translation.task;
  ServedModel& model = input.model(Skill::generating);
  const std::string adapter = model.adapter_for(input.request.text("model"));
  Answer answer = {.id = random_id(),
                   .model = adapter.empty() ? model.name() : adapter,
                   .created = seconds_since_1970(),
                   .tokenizer = &model.tokenizer()};
  const int64_t prompts = task.conversation ? 1 : std::ssize(task.prompts);
  if (prompts == 0) return input.respond(translation.writer->whole(answer));
  std::shared_ptr<void> places = model.reserve(prompts * task.choices, input.services.options.max_queue);

  std::vector<ReplyParser> parsers;
  std::vector<Request> requests;
  for (Request& request : model.prompter().prepare(task, parsers)) {
    request.options.adapter = adapter;
    check(request, model);
    answer.prompt_tokens += std::ssize(request.prompt);
    const auto* text = task.conversation ? nullptr : std::get_if<0>(&task.prompts[requests.size() / task.choices]);
    for (int64_t i = 0; i < task.choices; ++i) {
      answer.choices.push_back({.index = requests.size(), .prompt_text = text != nullptr ? *text : ""});
      requests.push_back(request);
      if (request.options.seed) ++*request.options.seed;  // or every choice would be the same
    }
  }

  const auto responder = std::make_shared<Responder>(Responder::Setup{
      .call = input.call,
      .metrics = input.services.metrics,
      .writer = std::move(translation.writer),
      .answer = std::move(answer),
      .parsers = std::move(parsers),
      .stop_tokens = task.options.ignore_eos ? std::vector<TokenId>() : model.engine().model().text->stop_tokens,
      .choices_per_prompt = task.choices,
      .streams = task.streams});
  input.call->post([responder] { responder->begin(); });
  input.services.compute.submit(
      std::make_unique<GenerationJob>(GenerationJob::Setup{.call = input.call,
                                                           .responder = responder,
                                                           .engine = model.engine(),
                                                           .source = input.services.options.token_source,
                                                           .requests = std::move(requests),
                                                           .places = std::move(places),
                                                           .streams = task.streams}));
}

void count_tokens(const RouteInput& input) {
  const Task task = read_anthropic_message(input.request).task;
  const ServedModel& model = input.model(Skill::generating);
  const Prompt prompt = model.prompter().render(*task.conversation);
  input.respond(Json::Object{{"input_tokens", model.tokenizer().encode(prompt, {.add_special = false}).size()}});
}

}  // namespace treadle::server

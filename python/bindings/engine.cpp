// What treadle.Model generates with. Any number of threads may share an engine: they take turns, a step at a time, and
// each step advances the requests of all.
#include <atomic>
#include <list>

#include "json.h"
#include "long_call.h"
#include "options.h"
#include "treadle/chat/assistant.h"
#include "treadle/chat/reading.h"
#include "treadle/models/load_choices.h"

namespace treadle::python {
namespace {

/// What an engine and its answers keep alive together.
struct Shared {
  explicit Shared(Engine engine) : assistant(std::move(engine)) {}

  Lock lock;
  chat::Assistant assistant;
  /// Python drops an answer on any thread, and must not wait for the lock then. So the next turn cancels it.
  std::list<std::shared_ptr<chat::Answer>> answers;
  std::atomic<bool> any_dropped = false;
};

template <class Work>
auto take_turn(Shared& shared, Work work) {
  check_interrupt();
  const std::scoped_lock lock(shared.lock);
  const InterruptCheck none(nullptr);  // an exception within a step would fail other threads' requests
  if (shared.any_dropped.exchange(false)) {
    std::erase_if(shared.answers, [](const auto& answer) { return answer.use_count() == 1; });
  }
  return work();
}

class AnswerHandle {
 public:
  AnswerHandle(std::shared_ptr<Shared> shared, std::shared_ptr<chat::Answer> answer)
      : shared_(std::move(shared)), answer_(std::move(answer)) {}
  AnswerHandle(AnswerHandle&&) = default;

  ~AnswerHandle() {
    answer_.reset();
    if (shared_) shared_->any_dropped = true;
  }

  std::optional<Dict> next() {
    std::optional<chat::ReplyPiece> piece;
    step_until([&] { return (piece = answer_->poll()) || answer_->finished(); });
    return piece ? std::optional(dict_from(piece->to_json())) : std::nullopt;
  }

  Dict result() {
    Json result;
    step_until([&] {
      if (answer_->finished()) result = answer_->result(shared_->assistant.engine().model());
      return !result.is_null();
    });
    return dict_from(result);
  }

  void cancel() {
    take_turn(*shared_, [&] { answer_->cancel(); });
  }

 private:
  template <class Done>
  void step_until(Done done) {
    const LongCall call;
    const auto turn = [&] {
      if (done()) return true;
      shared_->assistant.engine().step();
      return done();
    };
    while (!take_turn(*shared_, turn)) {
    }
  }

  std::shared_ptr<Shared> shared_;
  std::shared_ptr<chat::Answer> answer_;
};

chat::Conversation read_conversation(chat::Fields& request) {
  chat::Conversation conversation = chat::read_chat(request);
  if (conversation.turns.empty()) request.reject("messages", "must hold at least one message.");
  conversation.continues = request.flag("continue_final_message").value_or(false);
  chat::read_tool_choice(request, conversation);
  chat::read_effort(request, "reasoning_effort", conversation);
  chat::read_template_options(request, conversation);
  return conversation;
}

chat::Task read_task(const Json& given) {
  chat::Fields request(given);
  chat::Task task = {.options = chat::read_sampling(request)};
  task.options.max_tokens = request.integer("max_tokens", 0);
  task.options.adapter = request.text("adapter");
  task.options.stop = chat::read_stop(request, "stop");
  task.options.logprobs = request.integer("logprobs", 0, 20);
  task.options.prompt_logprobs = request.integer("prompt_logprobs", 0, 20);
  if (const Json* schema = request.find("schema")) task.schema = *schema;
  if (request.find("messages") != nullptr) {
    task.conversation = read_conversation(request);
  } else {
    task.prompts = {chat::read_input(request.at("prompt"), "prompt")};
  }
  require_all_read(request);
  return task;
}

class EngineHandle {
 public:
  EngineHandle(const Dict& keywords, nb::handle report) {
    const Json given = to_json(keywords);
    chat::Fields options(given);
    const std::string name = required_name(options, "model");
    const LoadOptions load = read_load_options(options, report);
    const std::string draft = read_name(options, "draft").value_or("lookup");
    EngineOptions engine = {.max_sequences = options.integer("max_sequences", 1).value_or(0),
                            .draft = {.enabled = draft != "none"}};
    require_all_read(options);

    const LongCall call;
    const LoadedModel model = load_model(name, load);
    if (draft != "none" && draft != "lookup") engine.draft.model = load_draft_model(draft, load, model);
    shared_ = std::make_shared<Shared>(Engine(model, engine));
  }

  AnswerHandle start(const Dict& request) {
    const chat::Task task = read_task(to_json(request));
    const LongCall call;
    return take_turn(*shared_, [&] {
      const auto answer = std::make_shared<chat::Answer>(shared_->assistant.start(task));
      shared_->answers.push_back(answer);
      return AnswerHandle(shared_, answer);
    });
  }

  int64_t unfinished() {
    const EngineStats stats = take_turn(*shared_, [&] { return shared_->assistant.engine().stats(); });
    return stats.running + stats.waiting;
  }

  const LoadedModel& model() const { return shared_->assistant.engine().model(); }

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<AnswerHandle>(module, "Answer", "What a treadle.Stream reads.")
      .def("next", &AnswerHandle::next)
      .def("result", &AnswerHandle::result)
      .def("cancel", &AnswerHandle::cancel, nb::call_guard<LongCall>());

  nb::class_<EngineHandle>(module, "Engine", "What a treadle.Model generates with.")
      .def(nb::init<const Dict&, nb::handle>(), "options"_a, "report"_a)
      .def("start", &EngineHandle::start, "request"_a)
      .def("unfinished", &EngineHandle::unfinished, nb::call_guard<LongCall>())
      .def_prop_ro("context", [](const EngineHandle& self) { return self.model().context; })
      .def_prop_ro("device", [](const EngineHandle& self) { return self.model().backend->description(); })
      .def_prop_ro("adapters", [](const EngineHandle& self) { return self.model().adapters; })
      .def_prop_ro("tokenizer", [](const EngineHandle& self) { return *self.model().text; });
}

}  // namespace treadle::python

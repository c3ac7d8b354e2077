// What treadle.Model computes with. Any number of threads may share an engine: they take turns, a step at a time, and
// each step advances the requests of all.
#include <nanobind/ndarray.h>

#include <atomic>
#include <list>

#include "json.h"
#include "long_call.h"
#include "options.h"
#include "treadle/chat/assistant.h"
#include "treadle/chat/reading.h"
#include "treadle/engine/model_text.h"
#include "treadle/models/load_choices.h"

namespace treadle::python {
namespace {

using Texts = std::vector<std::string>;
using Matrix = nb::ndarray<nb::numpy, float, nb::ndim<2>>;

Matrix matrix_of(const Encoded& encoded, size_t width) {
  auto values = std::make_unique<std::vector<float>>();
  values->reserve(std::max<size_t>(encoded.vectors.size() * width, 1));
  for (const std::vector<float>& row : encoded.vectors) values->insert(values->end(), row.begin(), row.end());
  const nb::capsule owner(values.get(), [](void* held) noexcept { delete static_cast<std::vector<float>*>(held); });
  return Matrix(values.release()->data(), {encoded.vectors.size(), width}, owner);
}

/// What an engine and its answers keep alive together.
struct Shared {
  explicit Shared(Engine engine) : assistant(std::move(engine)) {}

  Lock lock;
  chat::Assistant assistant;
  /// Python drops a request on any thread, and must not wait for the lock then. So the next turn cancels it.
  std::list<std::shared_ptr<void>> requests;
  std::atomic<bool> any_dropped = false;
};

template <class Work>
auto take_turn(Shared& shared, Work work) {
  check_interrupt();
  const std::scoped_lock lock(shared.lock);
  const InterruptCheck none(nullptr);  // an exception within a step would fail other threads' requests
  if (shared.any_dropped.exchange(false)) {
    std::erase_if(shared.requests, [](const auto& request) { return request.use_count() == 1; });
  }
  return work();
}

/// An answer or an encoding that is under way. It is made in a turn.
template <class Request>
class Pending {
 public:
  Pending(std::shared_ptr<Shared> shared, Request request)
      : shared_(std::move(shared)), request_(std::make_shared<Request>(std::move(request))) {
    shared_->requests.push_back(request_);
  }
  Pending(Pending&&) noexcept = default;

  ~Pending() {
    request_.reset();
    if (shared_) shared_->any_dropped = true;
  }

  /// Steps the engine until `done(request)`, which is asked in a turn.
  template <class Done>
  void step_until(Done done) {
    const LongCall call;
    const auto turn = [&] {
      if (done(*request_)) return true;
      shared_->assistant.engine().step();
      return done(*request_);
    };
    while (!take_turn(*shared_, turn)) {
    }
  }

  void cancel() {
    take_turn(*shared_, [&] { request_->cancel(); });
  }

  const LoadedModel& model() const { return shared_->assistant.engine().model(); }

 private:
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<Request> request_;
};

using AnswerHandle = Pending<chat::Answer>;

std::optional<Dict> next_piece(AnswerHandle& handle) {
  std::optional<chat::ReplyPiece> piece;
  handle.step_until([&](chat::Answer& answer) { return (piece = answer.poll()) || answer.finished(); });
  return piece ? std::optional(dict_from(piece->to_json())) : std::nullopt;
}

Dict result_of(AnswerHandle& handle) {
  Json result;
  handle.step_until([&](chat::Answer& answer) {
    if (answer.finished()) result = answer.result(handle.model());
    return !result.is_null();
  });
  return dict_from(result);
}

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
    return take_turn(*shared_, [&] { return AnswerHandle(shared_, shared_->assistant.start(task)); });
  }

  Matrix embed(const Texts& texts, bool truncate) {
    const Encoded rows = long_call([&] { return encode(embedding_request(model(), texts, {truncate})); });
    return matrix_of(rows, encoder_of(model()).dimensions());
  }

  Matrix classify(const Texts& texts, bool truncate) {
    const Encoded rows = long_call([&] { return encode(classification_request(model(), texts, {truncate})); });
    return matrix_of(rows, encoder_of(model()).labels.size());
  }

  std::vector<float> rerank(const std::string& query, const Texts& documents, bool truncate) {
    const LongCall call;
    return ranking_of(model(), encode(ranking_request(model(), query, documents, {truncate}))).scores;
  }

  int64_t unfinished() {
    const EngineStats stats = take_turn(*shared_, [&] { return shared_->assistant.engine().stats(); });
    return stats.running + stats.waiting;
  }

  const LoadedModel& model() const { return shared_->assistant.engine().model(); }

 private:
  Encoded encode(EncodingRequest request) {
    Engine& engine = shared_->assistant.engine();
    auto pending = take_turn(*shared_, [&] { return Pending(shared_, engine.encode(std::move(request))); });
    Encoded result;
    pending.step_until([&](Encoding& encoding) {
      if (!encoding.finished()) return false;
      result = Encoding(std::move(encoding)).wait();  // or its copy of the rows would stay until the next turn
      return true;
    });
    return result;
  }

  std::shared_ptr<Shared> shared_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  nb::class_<AnswerHandle>(module, "Answer", "What a treadle.Stream reads.")
      .def("next", next_piece)
      .def("result", result_of)
      .def("cancel", &AnswerHandle::cancel, nb::call_guard<LongCall>());

  nb::class_<EngineHandle>(module, "Engine", "What a treadle.Model computes with.")
      .def(nb::init<const Dict&, nb::handle>(), "options"_a, "report"_a)
      .def("start", &EngineHandle::start, "request"_a)
      .def("embed", &EngineHandle::embed, "texts"_a, "truncate"_a)
      .def("classify", &EngineHandle::classify, "texts"_a, "truncate"_a)
      .def("rerank", &EngineHandle::rerank, "query"_a, "documents"_a, "truncate"_a)
      .def("unfinished", &EngineHandle::unfinished, nb::call_guard<LongCall>())
      .def_prop_ro("context", [](const EngineHandle& self) { return self.model().context; })
      .def_prop_ro("device", [](const EngineHandle& self) { return self.model().backend->description(); })
      .def_prop_ro("adapters", [](const EngineHandle& self) { return self.model().adapters; })
      .def_prop_ro("labels", [](const EngineHandle& self) { return encoder_of(self.model()).labels; })
      .def_prop_ro("tokenizer", [](const EngineHandle& self) { return *self.model().text; });
}

}  // namespace treadle::python

#include <algorithm>

#include "command.h"
#include "console.h"
#include "draft_flags.h"
#include "model_flags.h"
#include "signals.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/system.h"
#include "treadle/ml/table/table_model.h"
#include "treadle/server/cache_size.h"
#include "treadle/server/server.h"

namespace treadle::cli {
namespace {

class Serve : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add({.kind = Flag::Kind::positionals,
               .name = "MODEL",
               .help = "One or more: a .gguf or .apr file (also one of `fit`), a Hugging Face folder, or a hub name",
               .set = [this](const std::string& name) { names_.push_back(name); }});
    flags.add({.name = "--host",
               .value_name = "ADDRESS",
               .help = "Where to listen (default: 127.0.0.1, this machine alone)",
               .set = [this](const std::string& host) { options_.host = host; }});
    flags.integer("--port", options_.port, {0, 65535}, "0 takes a free one (default: 8080)");
    flags.list("--alias", "NAME[=MODEL]", aliases_, "Another name for the first model, or for MODEL");
    flags.size("--kv-memory", kv_memory_, "The KV cache of all models (default: a share of free memory)");
    flags.integer("--max-sequences", engine_.max_sequences, {1, 4096}, "Sequences that a model runs at once");
    flags.toggle("--no-log", no_log_, "Print no line for each request");

    flags.group("Access");
    flags.list("--api-key", "KEY", options_.access.api_keys, "Require this key, or one of TREADLE_API_KEY=A,B");
    flags.list("--allow-host", "NAME", options_.access.hosts, "Accept this Host header beside localhost");
    flags.list("--allow-origin", "URL", options_.access.origins, "Let pages of this origin call the server (CORS)");

    flags.group("Limits");
    server::HttpLimits& limits = options_.limits;
    constexpr Range<double> seconds = {0.1, 86400};
    flags.integer("--max-queue", options_.max_queue, {}, "Sequences that may wait for a model (default: 512)");
    flags.integer("--max-connections", limits.connections, {1}, "Open connections (default: 512)");
    flags.size("--max-body", body_bytes_, "The size of a request's body (default: 16M)");
    flags.real("--header-seconds", limits.header_seconds, seconds, "For a request's headers to arrive (default: 10)");
    flags.real("--transfer-seconds", limits.transfer_seconds, seconds,
               "For a body to arrive, and for a reader to take anything (default: 60)");
    flags.real("--ping-seconds", limits.ping_seconds, seconds, "Of silence before a stream is kept alive (default: 5)");
    flags.real("--drain-seconds", limits.drain_seconds, {0, 86400}, "For answers to end after SIGTERM (default: 30)");
    draft_.declare(flags);
    model_.several_adapters = true;
    model_.declare_loading(flags);
  }

  void run() override {
    complete_options();
    int64_t cut_off = 0;
    {
      server::Server server(options_);
      load_models(server);
      if (!server.is_loopback() && options_.access.api_keys.empty()) {
        note("Anyone who can reach this address can use the models. Consider --api-key.");
      }
      server.drain_on_signals();
      note(formatted("Listening on {}", server.url()));
      cut_off = server.run();
    }
    install_signal_handlers();
    if (cut_off > 0) note(formatted("{} request{} had to be cut off.", cut_off, cut_off == 1 ? "" : "s"));
  }

 private:
  void complete_options() {
    for (const std::string& name : names_) {
      if (name.empty()) throw UsageError("MODEL must not be empty.");
    }
    for (const std::string& alias : aliases_) {
      if (alias.starts_with('=') || std::ranges::count(names_, model_of(alias)) == 0) {
        throw UsageError(formatted("--alias {} must be NAME, or NAME=MODEL for a model that is served.", alias));
      }
    }
    if (const auto keys = environment("TREADLE_API_KEY")) {
      for (const std::string_view key : split_list(*keys)) options_.access.api_keys.emplace_back(key);
    }
    if (body_bytes_ > uint64_t{1} << 30) throw UsageError("--max-body may be at most 1G.");
    if (body_bytes_ > 0) options_.limits.body_bytes = static_cast<int64_t>(body_bytes_);
    if (!no_log_) options_.log = note;
  }

  std::string model_of(const std::string& alias) const {
    const size_t equals = alias.find('=');
    return equals == std::string::npos ? names_[0] : alias.substr(equals + 1);
  }

  std::vector<std::string> aliases_of(const std::string& name) const {
    std::vector<std::string> found;
    for (const std::string& alias : aliases_) {
      if (model_of(alias) == name) found.push_back(alias.substr(0, alias.find('=')));
    }
    return found;
  }

  static void describe_adapters(const LoadedModel& model) {
    if (model.adapters.empty()) return;
    const std::string names = joined(model.adapters, ", ");
    note(model.adapters.size() == 1
             ? formatted("Requests get the adapter {}, except those whose model is {}.", names, model.name)
             : formatted("A request gets an adapter by naming it as its model: {}.", names));
  }

  /// All weights first, so that the caches share what is left.
  void load_models(server::Server& server) const {
    LoadOptions load = model_.options();
    std::vector<LoadedModel> generators;
    for (const std::string& name : names_) {
      if (&name != &names_.front()) load.adapters.clear();
      if (ml::is_table_model(name)) {
        if (!load.adapters.empty()) throw UsageError("--adapter is for the first MODEL, which must generate text.");
        ml::TableModel model = ml::TableModel::load(name, model_.threads);
        note(formatted("{}: predicts from {} columns, at /v1/predict.", name, model.inputs().size()));
        server.add(name, std::move(model), aliases_of(name));
        continue;
      }
      if (!is_encoder(name, load.reporter)) {
        load.backend = generators.emplace_back(load_model(name, load)).backend;
        continue;
      }
      LoadOptions own = load;
      if (names_.size() > 1) own.context = 0;  // --context is then meant for the models that generate
      const LoadedModel encoder = load_model(name, own);
      load.backend = encoder.backend;
      server.add(Engine(encoder, engine_), aliases_of(name));
      note(formatted("{}: {} texts of up to {} tokens.", name,
                     encoder.text->encoder->labels.empty() ? "embeds" : "ranks", with_commas(encoder.context)));
    }

    if (generators.empty()) return;
    DraftOptions draft = draft_.options(model_, generators[0]);
    const server::CacheBudget budget = {.bytes = kv_memory_,
                                        .free_bytes = load.backend->free_memory(),
                                        .models = std::ssize(generators),
                                        .may_shorten_context = model_.context == 0};
    for (LoadedModel& model : generators) {
      EngineOptions options = engine_;
      options.draft = draft;
      draft.model = nullptr;  // it is the first model's; the others look drafts up
      server::size_cache(budget, model, options);
      Engine engine(model, options);
      const EngineStats stats = engine.stats();
      note(formatted("{}: holds {} tokens ({}) and {} sequences at once, each of up to {} tokens.", model.name,
                     with_commas(stats.capacity_tokens), readable_bytes(stats.capacity_bytes), stats.capacity_sequences,
                     with_commas(model.context)));
      describe_adapters(model);
      server.add(std::move(engine), aliases_of(model.name));
    }
  }

  std::vector<std::string> names_;
  std::vector<std::string> aliases_;
  ModelFlags model_;
  DraftFlags draft_;
  EngineOptions engine_;
  server::ServerOptions options_;
  uint64_t kv_memory_ = 0;
  uint64_t body_bytes_ = 0;
  bool no_log_ = false;
};

}  // namespace

std::unique_ptr<Command> make_serve() { return std::make_unique<Serve>(); }

}  // namespace treadle::cli

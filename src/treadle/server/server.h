#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "treadle/engine/engine.h"
#include "treadle/server/guard.h"

namespace treadle::ml {
class TableModel;
}

namespace treadle::server {

/// Where a request's tokens come from. It is called on the engine's thread, and may change the request first.
using TokenSource = std::function<Stream(Engine&, Request)>;

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes a free one
  Access access;
  HttpLimits limits;
  int64_t max_queue = 512;  // sequences that may wait for one model
  /// Gets a line for each request, on the thread of `run`. No line holds a prompt or a key.
  std::function<void(const std::string&)> log;
  TokenSource token_source = [](Engine& engine, Request request) { return engine.submit(std::move(request)); };
};

/// Serves models over HTTP, in the dialects of OpenAI, Anthropic and Ollama.
///
///   Server server({.port = 8080});
///   server.add(Engine(load_model("HuggingFaceTB/SmolLM2-135M-Instruct")));
///   server.run();
class Server {
 public:
  /// Binds at once, so that a port that is taken fails before any model is loaded.
  explicit Server(ServerOptions options);
  ~Server();

  /// Before `run`. All models compute on one thread, so they may share a backend.
  void add(Engine engine, std::vector<std::string> aliases = {});
  void add(std::string name, ml::TableModel model, std::vector<std::string> aliases = {});

  /// As in "http://127.0.0.1:8080".
  std::string url() const;
  bool is_loopback() const;

  /// From here on, SIGTERM and SIGINT call `drain`.
  void drain_on_signals();
  /// Serves until it has drained, and returns how many answers had to be cut off. Call it once.
  int64_t run();
  /// Takes no more requests, and lets those under way finish. A second call cuts them off. Any thread may call it.
  void drain();

 private:
  struct Parts;

  std::unique_ptr<Parts> parts_;
};

}  // namespace treadle::server

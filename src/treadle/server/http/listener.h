#pragma once

#include <functional>
#include <memory>
#include <string>

#include "treadle/server/http/message.h"

namespace treadle::server {

/// The way back to one client. Nothing here blocks, and only `post` may be called from another thread than the
/// listener's. An answer is one `send`, or `begin`, any number of `write`, and `end`. Once the client has left, they
/// do nothing.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void send(const HttpResponse& response) = 0;
  /// `ping` is written whenever the stream has been silent for a while.
  virtual void begin(const HttpResponse& head, std::string ping) = 0;
  virtual void write(std::string_view bytes) = 0;
  virtual void end() = 0;

  /// Called if the client leaves, or is dropped, before the answer has ended.
  virtual void on_leave(std::function<void()> callback) = 0;
  /// Runs `work` on the listener's thread, after all that was posted before.
  virtual void post(std::function<void()> work) = 0;
};

/// Called on the listener's thread, so it must not block.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  /// Sees a request before its body is read, and refuses it by throwing an HttpError.
  virtual void screen(const HttpRequest& head) = 0;
  /// The answer to a request that will not be handled. Its method and path may be unknown, and then empty.
  virtual HttpResponse refusal(const HttpRequest& head, const HttpError& error) = 0;
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
};

/// Every socket of a server, on one thread. It must outlive its exchanges.
class Listener {
 public:
  /// Binds at once. Port 0 takes a free one.
  Listener(const std::string& host, int port, const HttpLimits& limits);
  ~Listener();

  /// As in "http://127.0.0.1:8080".
  std::string url() const;
  bool is_loopback() const;
  /// For the listener's thread only.
  int64_t connections() const;

  /// From here on, SIGTERM and SIGINT call `drain`.
  void drain_on_signals();
  /// Serves until it has drained, and returns how many answers had to be cut off.
  int64_t run(HttpHandler& handler);
  /// Takes no more requests, and lets those under way finish. A second call cuts them off. Any thread may call it.
  void drain();

 private:
  class Connection;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace treadle::server

#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>

#include "treadle/server/dialects/dialects.h"
#include "treadle/server/http/listener.h"

namespace treadle::server {

/// The status of whatever was thrown. Until a model computes, a failure is the request's fault.
HttpError http_error(const std::exception_ptr& thrown);
/// For what is thrown after a request has been checked, which is therefore not its fault.
std::exception_ptr own_failure(const std::exception_ptr& thrown);
HttpResponse json_response(const Json& body);
HttpResponse error_response(Dialect dialect, const HttpError& error);

/// One request from its arrival to its end, which comes exactly once. Its methods up to `post_failure` are for any
/// thread; the others belong to the listener's, and do nothing after the end.
class Call : public std::enable_shared_from_this<Call> {
 public:
  /// `note` is for the log, and holds nothing that the client wrote.
  using OnEnd = std::function<void(int status, const std::string& note)>;

  /// `headers` go on any answer.
  static std::shared_ptr<Call> start(std::shared_ptr<Exchange> exchange, Dialect dialect, Headers headers,
                                     OnEnd on_end);

  /// Once true, nothing more is wanted: the client has left, or has its answer.
  bool has_ended() const { return ended_; }
  double arrival_ms() const { return arrival_ms_; }
  /// Runs `work` on the listener's thread unless the call has ended by then. What it throws fails the call.
  void post(std::function<void()> work);
  void post_response(HttpResponse response);
  void post_failure(const std::exception_ptr& thrown);

  void add_header(std::string name, std::string value) { headers_.emplace_back(std::move(name), std::move(value)); }
  void send(HttpResponse response, const std::string& note = "");
  /// `spell_failure` gives the last bytes of a stream that fails.
  void begin(std::string content_type, std::string ping, std::function<std::string(const HttpError&)> spell_failure);
  void write(std::string_view bytes);
  void end(const std::string& note);

 private:
  Call(std::shared_ptr<Exchange> exchange, Dialect dialect, Headers headers, OnEnd on_end);

  void fail(const HttpError& error);
  void record(int status, const std::string& note);

  const std::shared_ptr<Exchange> exchange_;
  Dialect dialect_;
  Headers headers_;
  OnEnd on_end_;
  double arrival_ms_;
  std::function<std::string(const HttpError&)> spell_failure_;  // set while it streams
  std::atomic<bool> ended_ = false;
};

}  // namespace treadle::server

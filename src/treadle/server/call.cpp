#include "treadle/server/call.h"

#include <algorithm>

#include "treadle/base/error.h"
#include "treadle/base/trace.h"

namespace treadle::server {
namespace {

constexpr int client_left = 499;  // nginx's number for it

}  // namespace

HttpError http_error(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    const bool is_ours = kind == ErrorKind::io || kind == ErrorKind::network || kind == ErrorKind::numeric;
    return {is_ours ? 500 : 400, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "The server is out of memory."};
  } catch (const std::exception& error) {
    return {500, error.what()};
  }
}

std::exception_ptr own_failure(const std::exception_ptr& thrown) {
  const HttpError error = http_error(thrown);
  return std::make_exception_ptr(HttpError(std::max(error.status(), 500), error.what()));
}

HttpResponse json_response(const Json& body) { return {.content_type = "application/json", .body = body.dump()}; }

HttpResponse error_response(Dialect dialect, const HttpError& error) {
  HttpResponse response = json_response(error_json(dialect, error));
  response.status = error.status();
  if (error.status() == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (error.status() == 503) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Call::Call(std::shared_ptr<Exchange> exchange, Dialect dialect, Headers headers, OnEnd on_end)
    : exchange_(std::move(exchange)),
      dialect_(dialect),
      headers_(std::move(headers)),
      on_end_(std::move(on_end)),
      arrival_ms_(now_ms()) {}

std::shared_ptr<Call> Call::start(std::shared_ptr<Exchange> exchange, Dialect dialect, Headers headers, OnEnd on_end) {
  std::shared_ptr<Call> call(new Call(std::move(exchange), dialect, std::move(headers), std::move(on_end)));
  call->exchange_->on_leave([call] { call->record(client_left, ""); });
  return call;
}

void Call::post(std::function<void()> work) {
  exchange_->post([self = shared_from_this(), work = std::move(work)] {
    try {
      if (!self->ended_) work();
    } catch (...) {
      self->fail(http_error(std::current_exception()));
    }
  });
}

void Call::post_response(HttpResponse response) {
  post([this, response = std::move(response)]() mutable { send(std::move(response)); });
}

void Call::post_failure(const std::exception_ptr& thrown) {
  post([this, error = http_error(thrown)] { fail(error); });
}

void Call::send(HttpResponse response, const std::string& note) {
  if (ended_) return;
  response.headers.insert(response.headers.end(), headers_.begin(), headers_.end());
  record(response.status, note);
  exchange_->send(response);
}

void Call::begin(std::string content_type, std::string ping,
                 std::function<std::string(const HttpError&)> spell_failure) {
  if (ended_) return;
  spell_failure_ = std::move(spell_failure);
  add_header("Cache-Control", "no-cache");
  add_header("X-Accel-Buffering", "no");  // or nginx would hold the stream back
  exchange_->begin({.content_type = std::move(content_type), .headers = headers_}, std::move(ping));
}

void Call::write(std::string_view bytes) {
  if (!ended_) exchange_->write(bytes);
}

void Call::end(const std::string& note) {
  if (ended_) return;
  record(200, note);
  exchange_->end();
}

void Call::fail(const HttpError& error) {
  if (ended_) return;
  const std::string note = error.status() == 500 ? error.what() : "";  // the others may quote the request
  if (!spell_failure_) return send(error_response(dialect_, error), note);
  exchange_->write(spell_failure_(error));
  record(error.status(), note);
  exchange_->end();
}

void Call::record(int status, const std::string& note) {
  if (ended_.exchange(true)) return;
  spell_failure_ = nullptr;  // it may hold this call
  on_end_(status, note);
}

}  // namespace treadle::server

#include "treadle/server/router.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/server/dialects/shared.h"
#include "treadle/server/page/page.h"

namespace treadle::server {
namespace {

/// Clients choose features by Ollama's version, so this is the release whose API is followed.
constexpr const char* ollama_version = "0.13.5";

template <Translation (*Read)(Fields&)>
void generating(const RouteInput& input) {
  generate(input, Read(input.request));
}

void health(const RouteInput& input) { input.respond(Json::Object{{"status", "ok"}}); }

void version(const RouteInput& input) {
  input.respond(Json::Object{{"version", ollama_version}, {"treadle", TREADLE_VERSION}});
}

void page(const RouteInput& input) { input.call->post_response(page_file(input.path)); }

void metrics(const RouteInput& input) {
  const Services& services = input.services;
  input.call->send({.content_type = "text/plain; version=0.0.4; charset=utf-8",
                    .body = services.metrics.text(services.catalog, services.listener.connections())});
}

/// A GET is quick, and runs on the listener's thread: it is answered however busy the workers are.
struct Route {
  std::string_view method;
  std::string_view path;  // a last * stands for any rest
  void (*run)(const RouteInput&);
  bool is_public = false;  // needs no key
};

constexpr Route routes[] = {
    {"POST", "/v1/chat/completions", generating<read_openai_chat>},
    {"POST", "/v1/completions", generating<read_openai_completion>},
    {"POST", "/v1/responses", generating<read_openai_response>},
    {"POST", "/v1/embeddings", openai_embeddings},
    {"GET", "/v1/models", list_models},
    {"GET", "/v1/models/*", describe_model},
    {"POST", "/v1/messages", generating<read_anthropic_message>},
    {"POST", "/v1/messages/count_tokens", count_tokens},
    {"POST", "/api/chat", generating<read_ollama_chat>},
    {"POST", "/api/generate", generating<read_ollama_generate>},
    {"POST", "/api/embed", ollama_embed},
    {"POST", "/api/embeddings", ollama_embedding},
    {"GET", "/api/tags", ollama_tags},
    {"GET", "/api/ps", ollama_tags},
    {"POST", "/api/show", ollama_show},
    {"GET", "/api/version", version, true},
    {"POST", "/v1/rerank", rerank},
    {"POST", "/v1/predict", predict},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"GET", "/metrics", metrics},
    {"GET", "/health", health, true},
    {"GET", "/", page, true},
    {"GET", "/page/*", page, true},
};

const Route* find_route(std::string_view path) {
  const auto* found = std::ranges::find_if(routes, [&](const Route& route) {
    return route.path.ends_with('*') ? path.starts_with(route.path.substr(0, route.path.size() - 1))
                                     : path == route.path;
  });
  return found != std::end(routes) ? found : nullptr;
}

Dialect dialect_of(const HttpRequest& request) {
  if (request.path.starts_with("/api/")) return Dialect::ollama;
  const bool anthropic = request.path.starts_with("/v1/messages") || request.header("anthropic-version") != nullptr;
  return anthropic ? Dialect::anthropic : Dialect::openai;
}

void run_route(const Route& route, const HttpRequest& request, Services& services, const std::shared_ptr<Call>& call) {
  if (call->has_ended()) return;
  try {
    const Json body = route.method == "POST" ? Json::parse(request.body, "The request") : Json::Object{};
    Fields fields(body);
    route.run({.services = services, .call = call, .path = request.path, .request = fields});
  } catch (...) {
    call->post_failure(std::current_exception());
  }
}

}  // namespace

ServedModel& RouteInput::model(Skill skill) const {
  ServedModel& found = services.catalog.find(request.text("model"), skill);
  std::string ignored;
  for (const std::string& key : request.unread()) {
    const bool is_plain = std::ranges::all_of(key, [](char letter) { return letter > ' ' && letter <= '~'; });
    if (is_plain && ignored.size() + key.size() < 500) ignored += (ignored.empty() ? "" : ", ") + key;
  }
  if (!ignored.empty()) call->post([call = call, ignored] { call->add_header("Treadle-Ignored", ignored); });
  return found;
}

void Router::screen(const HttpRequest& head) {
  guard_.check_source(head);
  const Route* route = find_route(head.path);
  if (route == nullptr) throw HttpError(404, formatted("There is no route {}.", head.path.substr(0, 200)));
  if (head.method == "OPTIONS") return;  // a browser's preflight carries no key
  if ((head.method == "HEAD" ? "GET" : head.method) != route->method) {
    throw HttpError(405, formatted("{} takes {}.", route->path, route->method));
  }
  if (!route->is_public) guard_.check_key(head);
  if (const std::string* encoding = head.header("content-encoding"); encoding != nullptr && *encoding != "identity") {
    throw HttpError(415, "A compressed body is not supported. Send it without Content-Encoding.");
  }
}

HttpResponse Router::refusal(const HttpRequest& head, const HttpError& error) {
  HttpResponse response = error_response(dialect_of(head), error);
  for (auto& header : guard_.cors_headers(head)) response.headers.push_back(std::move(header));
  if (error.status() == 405) response.headers.emplace_back("Allow", find_route(head.path)->method);
  recorder(head)(error.status(), "");
  return response;
}

void Router::handle(HttpRequest request, std::shared_ptr<Exchange> exchange) {
  const Route& route = *find_route(request.path);
  auto call = Call::start(std::move(exchange), dialect_of(request), guard_.cors_headers(request), recorder(request));
  if (request.method == "OPTIONS") return call->send({.status = 204});
  if (route.method == "GET") return run_route(route, request, services_, call);
  workers_.submit([this, &route, request = std::move(request), call] { run_route(route, request, services_, call); });
}

Call::OnEnd Router::recorder(const HttpRequest& head) {
  // A path or a method that is not ours could hold anything.
  const Route* route = find_route(head.path);
  const std::string_view path = route != nullptr ? route->path : "-";
  const std::string_view method = route != nullptr && head.method == route->method ? route->method : "-";
  return [this, method, path, start_ms = now_ms()](int status, const std::string& note) {
    services_.metrics.count_request(path, status);
    if (!services_.options.log) return;
    services_.options.log(formatted("{} {} {} {} {:.0f} ms{}{}", timestamp(seconds_since_1970()), method, path, status,
                                    now_ms() - start_ms, note.empty() ? "" : ", ", note));
  };
}

}  // namespace treadle::server

// What each route does. They run on a worker's thread, and fail by throwing.
#pragma once

#include "treadle/server/call.h"
#include "treadle/server/metrics.h"
#include "treadle/server/server.h"
#include "treadle/server/threads.h"

namespace treadle::server {

/// What the routes share.
struct Services {
  const ServerOptions& options;
  Catalog& catalog;
  ComputeThread& compute;
  Metrics& metrics;
  const Listener& listener;
  int64_t started;  // seconds since 1970
};

struct RouteInput {
  /// The model that the request names. Call it once the other members have been read: it tells the client which
  /// were ignored.
  ServedModel& model(Skill skill) const;
  void respond(const Json& body) const { call->post_response(json_response(body)); }

  Services& services;
  std::shared_ptr<Call> call;
  const std::string& path;
  Fields& request;  // the body; empty for a GET
};

void generate(const RouteInput& input, Translation translation);
void count_tokens(const RouteInput& input);

void openai_embeddings(const RouteInput& input);
void ollama_embed(const RouteInput& input);
/// The older route, for one text.
void ollama_embedding(const RouteInput& input);
void rerank(const RouteInput& input);
void predict(const RouteInput& input);

void list_models(const RouteInput& input);
void describe_model(const RouteInput& input);
void ollama_tags(const RouteInput& input);
void ollama_show(const RouteInput& input);
void tokenize(const RouteInput& input);
void detokenize(const RouteInput& input);

}  // namespace treadle::server

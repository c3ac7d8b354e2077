// API requests, from their bytes to the engine's requests. No socket is opened.
#include <list>

#include "fuzz/dialects.h"
#include "fuzz/targets.h"
#include "treadle/chat/prompter.h"
#include "treadle/server/dialects/dialects.h"
#include "treadle/server/guard.h"
#include "treadle/server/http/request_reader.h"

namespace treadle::fuzz {
namespace {

/// In two parts, as it might arrive.
void read_http(std::string_view input) {
  static const server::Guard guard({.api_keys = {"key"}, .origins = {"https://example.com"}}, true);
  static const server::HttpLimits limits = {.header_bytes = 1024, .body_bytes = 256};
  server::RequestReader reader(limits);
  std::string arrived;
  bool has_head = false;
  for (const std::string_view part : {input.substr(0, input.size() / 2), input.substr(input.size() / 2)}) {
    arrived += part;
    has_head = has_head || reader.read_head(arrived);
    if (has_head && reader.read_body(arrived)) break;
  }
  guard.check_source(reader.request());
  guard.check_key(reader.request());
  guard.cors_headers(reader.request());
}

/// Unless it is HTTP, the input has the member "body", and "route" and "template", which count among those below.
void prepare_request(std::string_view input) {
  using namespace server;
  if (!input.starts_with("{")) return read_http(input);
  constexpr std::array routes = {read_openai_chat,       read_openai_completion, read_openai_response,
                                 read_anthropic_message, read_ollama_chat,       read_ollama_generate};
  static const auto prompters = [] {
    std::list<chat::Prompter> all;
    for (const TextConfig& text : reply_dialects()) all.emplace_back(text, "model");
    return all;
  }();
  const Json request = Json::parse(input, "request");
  Fields fields(request.at("body"));
  const Task task = pick(routes, request.at("route"))(fields).task;
  std::vector<ReplyParser> parsers;
  pick(prompters, request.at("template")).prepare(task, parsers);
}

Inputs request_seeds() {
  const std::string schema = R"({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]})";
  const std::string tools =
      R"("tools": [{"type": "function", "function": {"name": "f", "parameters": )" + schema + "}}]";
  const std::string bodies[] = {
      R"({"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": [{"type": "text", "text": "u"}]},
          {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}]},
          {"role": "tool", "tool_call_id": "1", "content": "t"}], "tool_choice": "required", "n": 2, "seed": 1,
          "stop": ["x"], "logit_bias": {"3": 1}, "logprobs": true, "top_logprobs": 2, "stream": true, )" +
          tools + "}",
      R"({"prompt": [[1, 2], [3]], "max_tokens": 4, "echo": true, "logprobs": 1, "temperature": 0.5, "top_p": 0.9})",
      R"({"instructions": "s", "input": [{"role": "user", "content": "u"},
          {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
          {"type": "function_call_output", "call_id": "1", "output": "t"}], "reasoning": {"effort": "low"},
          "text": {"format": {"type": "json_schema", "name": "n", "schema": )" +
          schema + "}}}",
      R"({"system": [{"type": "text", "text": "s"}], "max_tokens": 9, "messages": [{"role": "user", "content": "u"},
          {"role": "assistant", "content": [{"type": "thinking", "thinking": "h"},
                                            {"type": "tool_use", "id": "1", "name": "f", "input": {"a": "x"}}]},
          {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "t"}]}],
          "tool_choice": {"type": "tool", "name": "f"}, "tools": [{"name": "f", "input_schema": )" +
          schema + "}]}",
      R"({"messages": [{"role": "user", "content": "u"}], "think": false, "options": {"num_predict": -1}, )" + tools +
          "}",
      R"({"prompt": "u", "system": "s", "raw": false, "format": "json", "options": {"top_k": 3, "stop": ["x"]}})"};
  Inputs seeds = {
      "POST /v1/messages?a=b HTTP/1.1\r\nHost: localhost:80\r\nx-api-key: key\r\nContent-Length: 2\r\n\r\n{}",
      "POST / HTTP/1.1\r\nAuthorization: Bearer key\r\nOrigin: https://example.com\r\nTransfer-Encoding: "
      "chunked\r\n\r\n"
      "2\r\n{}\r\n0\r\n\r\n"};
  for (size_t route = 0; route < std::size(bodies); ++route) {
    for (size_t dialect = 0; dialect < reply_dialects().size(); ++dialect) {
      const Json body = Json::parse(bodies[route], "seed");
      seeds.push_back(Json(Json::Object{{"route", route}, {"template", dialect}, {"body", body}}).dump());
    }
  }
  return seeds;
}

}  // namespace

std::vector<Target> request_targets() {
  return {{"request", prepare_request, request_seeds, {"chat", "server/dialects", "text/grammar/schema"}}};
}

}  // namespace treadle::fuzz

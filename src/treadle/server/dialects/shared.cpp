#include "treadle/server/dialects/shared.h"

#include <array>
#include <ctime>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle::server {
namespace {

std::string_view bytes_of(const Tokenizer& tokenizer, TokenId token) {
  return token < tokenizer.size() ? tokenizer.piece(token) : "";  // logits may be padded
}

Json logprob_json(const Tokenizer& tokenizer, const TokenLogprob& entry) {
  Json::Array bytes;
  for (const char byte : bytes_of(tokenizer, entry.token)) bytes.emplace_back(static_cast<unsigned char>(byte));
  return Json::Object{
      {"token", token_text(tokenizer, entry.token)}, {"logprob", entry.logprob}, {"bytes", std::move(bytes)}};
}

}  // namespace

Json error_json(Dialect dialect, const HttpError& error) {
  if (dialect == Dialect::ollama) return Json::Object{{"error", error.what()}};
  const bool anthropic = dialect == Dialect::anthropic;
  const char* type = "invalid_request_error";
  switch (error.status()) {
    case 401: type = "authentication_error"; break;
    case 403: type = "permission_error"; break;
    case 404: type = "not_found_error"; break;
    case 413: type = anthropic ? "request_too_large" : type; break;
    case 500: type = anthropic ? "api_error" : "server_error"; break;
    case 503: type = "overloaded_error"; break;
    default: break;
  }
  Json details = Json::Object{{"type", type}, {"message", error.what()}};
  if (anthropic) return Json::Object{{"type", "error"}, {"error", std::move(details)}};
  details.set("param", nullptr);
  details.set("code", error.code().empty() ? Json() : error.code());
  return Json::Object{{"error", std::move(details)}};
}

std::optional<int32_t> read_logprobs(Fields& request) {
  const auto top = static_cast<int32_t>(request.integer("top_logprobs", 0, 20).value_or(0));
  if (request.flag("logprobs").value_or(false)) return top;
  if (top > 0) request.reject("top_logprobs", "needs logprobs to be true.");
  return std::nullopt;
}

std::optional<Json> read_format(Fields& format) {
  const std::string type = format.required_word("type", {"text", "json_object", "json_schema"});
  if (type == "text") return std::nullopt;
  if (type == "json_object" && format.find("schema") == nullptr) return any_object();
  return format.object("json_schema").value_or(format).at("schema");
}

Json any_object() { return Json::Object{{"type", "object"}}; }

std::optional<Json> whole_arguments(const Block& call) {
  try {
    Json arguments = Json::parse(call.text, "The arguments");
    if (arguments.is_object()) return arguments;
  } catch (const Error&) {
  }
  return std::nullopt;
}

std::string token_text(const Tokenizer& tokenizer, TokenId token) {
  const std::string_view bytes = bytes_of(tokenizer, token);
  std::string_view rest = bytes;
  while (!rest.empty() && first_utf8(rest).status == Utf8Character::Status::valid) {
    rest.remove_prefix(first_utf8(rest).size);
  }
  if (rest.empty()) return std::string(bytes);
  std::string text = "bytes:";
  for (const char byte : bytes) text += formatted("\\x{:02x}", static_cast<unsigned char>(byte));
  return text;
}

Json logprobs_json(const Tokenizer& tokenizer, std::span<const Logprobs> positions) {
  Json::Array list;
  for (const Logprobs& position : positions) {
    Json::Array top;
    for (const TokenLogprob& entry : position.top) top.push_back(logprob_json(tokenizer, entry));
    list.push_back(logprob_json(tokenizer, position.chosen));
    list.back().set("top_logprobs", std::move(top));
  }
  return list;
}

std::string timestamp(int64_t seconds) {
  const std::time_t time = seconds;
  std::tm parts{};
  gmtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &parts)};
}

}  // namespace treadle::server

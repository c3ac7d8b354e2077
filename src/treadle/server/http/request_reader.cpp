// The one file that includes Beast, which is slow to compile.
#include "treadle/server/http/request_reader.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"

namespace treadle::server {

namespace http = boost::beast::http;

struct RequestReader::Parser : http::request_parser<http::string_body> {};

RequestReader::RequestReader(const HttpLimits& limits) : limits_(limits), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(static_cast<uint32_t>(limits.header_bytes));
  parser_->body_limit(limits.body_bytes);
}

RequestReader::~RequestReader() = default;

void RequestReader::parse(std::string& input) {
  boost::beast::error_code error;
  input.erase(0, parser_->put(boost::asio::buffer(input), error));
  if (request_.method.empty() && !parser_->get().target().empty()) {
    const std::string target(parser_->get().target());
    request_.method = std::string(parser_->get().method_string());
    request_.path = target.substr(0, target.find('?'));
  }
  if (error == http::error::body_limit) {
    throw HttpError(413, formatted("The request's body is larger than the limit of {} bytes, which --max-body sets.",
                                   with_commas(limits_.body_bytes)));
  }
  // What the parser leaves is a header, or a chunk's own header, that has not ended.
  const bool waits = error == http::error::need_more;
  if (error == http::error::header_limit || (waits && std::ssize(input) > limits_.header_bytes)) {
    throw HttpError(431, formatted("The request's headers are larger than the limit of {} bytes.",
                                   with_commas(limits_.header_bytes)));
  }
  if (error && !waits) throw HttpError(400, formatted("The request is not valid HTTP: {}.", error.message()));
}

bool RequestReader::read_head(std::string& input) {
  if (input.empty()) return false;
  parse(input);
  if (!parser_->is_header_done()) return false;
  for (const auto& field : parser_->get()) {
    request_.headers.emplace_back(lower_case(std::string(field.name_string())), std::string(field.value()));
  }
  if (request_.header("transfer-encoding") != nullptr && !parser_->chunked()) {
    throw HttpError(400, "The only Transfer-Encoding that is understood is chunked.");
  }
  parser_->eager(true);
  return true;
}

bool RequestReader::read_body(std::string& input) {
  for (size_t before = 0; !parser_->is_done() && !input.empty() && input.size() != before;) {
    before = input.size();
    parse(input);
  }
  if (!parser_->is_done()) return false;
  request_.body = std::move(parser_->get().body());
  return true;
}

size_t RequestReader::body_bytes() const { return parser_->get().body().size(); }

bool RequestReader::keeps_alive() const { return parser_->is_done() && parser_->keep_alive(); }

bool RequestReader::understands_chunks() const { return parser_->get().version() >= 11; }

std::string_view reason_phrase(int status) {
  const auto phrase = http::obsolete_reason(http::int_to_status(status));
  return {phrase.data(), phrase.size()};
}

}  // namespace treadle::server

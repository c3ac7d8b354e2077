#pragma once

#include <memory>
#include <string>

#include "treadle/server/http/message.h"

namespace treadle::server {

/// Parses one request from bytes as they arrive.
class RequestReader {
 public:
  explicit RequestReader(const HttpLimits& limits);
  ~RequestReader();

  /// Each removes what it understands from the front of `input`, and says whether its part is whole. Input that is
  /// malformed or too large is an HttpError.
  bool read_head(std::string& input);
  bool read_body(std::string& input);

  /// As much as is known.
  HttpRequest& request() { return request_; }
  size_t body_bytes() const;
  bool keeps_alive() const;
  /// HTTP/1.0, which nginx speaks by default, has no chunks.
  bool understands_chunks() const;

 private:
  struct Parser;

  void parse(std::string& input);

  const HttpLimits& limits_;
  std::unique_ptr<Parser> parser_;
  HttpRequest request_;
};

std::string_view reason_phrase(int status);

}  // namespace treadle::server

// HTTP as the rest of the server sees it, with nothing of Boost.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::server {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string path;  // without the query, and still percent-encoded
  Headers headers;   // with names in lower case
  std::string body;

  /// The first value of a header, or null.
  const std::string* header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return &value;
    }
    return nullptr;
  }
};

struct HttpResponse {
  int status = 200;
  std::string content_type;
  Headers headers;
  std::string body;
};

/// A failure that has its own status. `code` is a word that programs may test, such as "model_not_found".
class HttpError : public std::runtime_error {
 public:
  HttpError(int status, const std::string& message, std::string code = "")
      : std::runtime_error(message), status_(status), code_(std::move(code)) {}

  int status() const { return status_; }
  const std::string& code() const { return code_; }

 private:
  int status_;
  std::string code_;
};

struct HttpLimits {
  int64_t header_bytes = 32 << 10;
  int64_t body_bytes = 16 << 20;
  int64_t arriving_bodies = 16;    // all bodies that are being received hold at most this many times `body_bytes`
  int64_t unsent_bytes = 8 << 20;  // how far a stream's reader may fall behind
  int64_t connections = 512;
  double header_seconds = 10;
  double transfer_seconds = 60;  // for a whole body to arrive, and for a reader to take anything
  double idle_seconds = 75;      // between requests
  double ping_seconds = 5;       // of silence in a stream
  double drain_seconds = 30;
};

}  // namespace treadle::server

// HTTP and checksums: all that the hub needs of libcurl and libcrypto.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "treadle/io/hub.h"

namespace treadle::hub {

struct Response {
  enum class Failure {
    none,
    unreachable,  // no connection was made
    interrupted,  // it broke or fell silent
  };

  Failure failure = Failure::none;
  int status = 0;
  std::string detail;                          // the reason for a failure, or the start of an error's body
  std::map<std::string, std::string> headers;  // names in lower case

  bool succeeded() const { return failure == Failure::none && (status == 200 || status == 206); }
  /// Empty where it is absent.
  std::string header(const std::string& name) const;
};

struct Request {
  std::string url;
  uint64_t offset = 0;  // asks for the bytes from here on
  /// Takes the body of a 200 or 206 response, piece by piece. It may throw.
  std::function<void(const Response&, std::string_view)> on_body;
};

/// Reuses its connections from one request to the next.
class Http {
 public:
  /// In a build without libcurl, an error that says so.
  explicit Http(const HubOptions& options);

  /// Follows redirects. The token goes only to the endpoint's scheme, host and port, and not after a step elsewhere.
  /// What another attempt could cure is a `failure`; the rest, such as a bad certificate, throws.
  Response get(const Request& request);

 private:
  const HubOptions& options_;
  std::shared_ptr<void> handle_;
};

class Digest {
 public:
  enum class Kind { sha1, sha256 };

  explicit Digest(Kind kind);

  void add(std::string_view bytes);
  /// In hexadecimal. Nothing can be added afterwards.
  std::string finish();

 private:
  std::shared_ptr<void> context_;
};

}  // namespace treadle::hub

#pragma once

#include <string>
#include <vector>

#include "treadle/server/http/message.h"

namespace treadle::server {

/// In the last two lists, "*" allows all.
struct Access {
  std::vector<std::string> api_keys;  // none leaves the server open
  std::vector<std::string> hosts;     // names or addresses, without a port
  std::vector<std::string> origins;   // as in "https://example.com:8443"
};

/// Decides who may use the server. Each check refuses with an HttpError.
class Guard {
 public:
  /// Refuses an entry that could never match.
  Guard(Access access, bool on_loopback);

  /// A web page can make a browser send requests to a loopback address, directly or by pointing a name of its own at
  /// it. The first shows in Origin, the second in Host.
  void check_source(const HttpRequest& request) const;
  void check_key(const HttpRequest& request) const;
  /// What lets a page of an allowed origin read the answer, or send the request that a preflight announces.
  Headers cors_headers(const HttpRequest& request) const;

 private:
  Access access_;
  bool checks_host_;
};

}  // namespace treadle::server

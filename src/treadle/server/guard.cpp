#include "treadle/server/guard.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"

namespace treadle::server {
namespace {

bool allows(const std::vector<std::string>& list, const std::string& value) {
  return std::ranges::any_of(list, [&](const std::string& entry) { return entry == "*" || entry == value; });
}

/// "example.com" of "Example.com:8080", and "[::1]" of "[::1]:8080".
std::string without_port(std::string_view host) {
  const size_t last = host.find_last_not_of("0123456789");
  return lower_case(last != std::string_view::npos && host[last] == ':' ? host.substr(0, last) : host);
}

/// Takes a time that depends on `given` alone.
bool equals_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

Guard::Guard(Access access, bool on_loopback)
    : access_(std::move(access)), checks_host_(on_loopback || !access_.hosts.empty()) {
  for (const std::string& key : access_.api_keys) {
    if (key.empty()) fail(ErrorKind::invalid_argument, "An API key must not be empty.");
  }
  for (std::string& host : access_.hosts) {
    if (host.empty() || host.find('/') != std::string::npos) {
      fail(ErrorKind::invalid_argument, "An allowed host is a name such as example.com, not \"{}\".", host);
    }
    host = without_port(host);
  }
  access_.hosts.insert(access_.hosts.end(), {"localhost", "127.0.0.1", "[::1]"});
  for (std::string& origin : access_.origins) {
    if (origin.ends_with('/')) origin.pop_back();
    const size_t scheme = origin.find("://");
    if (origin != "*" && (scheme == std::string::npos || origin.find('/', scheme + 3) != std::string::npos)) {
      fail(ErrorKind::invalid_argument,
           "An allowed origin has a scheme and no path, as https://example.com, not \"{}\".", origin);
    }
    origin = lower_case(origin);
  }
}

void Guard::check_source(const HttpRequest& request) const {
  const std::string* host = request.header("host");  // every browser sends one
  if (checks_host_ && host != nullptr && !allows(access_.hosts, without_port(*host))) {
    throw HttpError(403, formatted("The host \"{}\" is not allowed. Name it with --allow-host.", host->substr(0, 200)));
  }
  const std::string* given = request.header("origin");
  if (given == nullptr) return;
  const std::string origin = lower_case(*given);
  const bool is_own =
      host != nullptr && (origin == "http://" + lower_case(*host) || origin == "https://" + lower_case(*host));
  if (!is_own && !allows(access_.origins, origin)) {
    throw HttpError(403,
                    formatted("The origin \"{}\" is not allowed. Name it with --allow-origin.", origin.substr(0, 200)));
  }
}

void Guard::check_key(const HttpRequest& request) const {
  bool matched = access_.api_keys.empty();
  for (const auto& [name, value] : request.headers) {
    const bool is_bearer = name == "authorization" && lower_case(value.substr(0, 7)) == "bearer ";
    if (!is_bearer && name != "x-api-key") continue;
    const std::string_view given = std::string_view(value).substr(is_bearer ? 7 : 0);
    for (const std::string& key : access_.api_keys) matched |= equals_secret(given, key);
  }
  if (!matched) {
    throw HttpError(401,
                    "The API key is missing or wrong. Send it as \"Authorization: Bearer KEY\" or as \"x-api-key\".",
                    "invalid_api_key");
  }
}

Headers Guard::cors_headers(const HttpRequest& request) const {
  const std::string* origin = request.header("origin");
  if (origin == nullptr || !allows(access_.origins, lower_case(*origin))) return {};
  Headers headers = {{"Access-Control-Allow-Origin", *origin}, {"Vary", "Origin"}};
  if (request.method == "OPTIONS") {
    headers.insert(headers.end(), {{"Access-Control-Allow-Methods", "GET, POST"}, {"Access-Control-Max-Age", "600"}});
    if (const std::string* names = request.header("access-control-request-headers")) {
      headers.emplace_back("Access-Control-Allow-Headers", *names);
    }
  }
  return headers;
}

}  // namespace treadle::server

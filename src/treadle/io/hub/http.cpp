#include "treadle/io/hub/http.h"

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"

#ifdef TREADLE_HAS_CURL
#include <curl/curl.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <exception>
#endif

namespace treadle::hub {

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

#ifdef TREADLE_HAS_CURL

namespace {

constexpr int max_redirects = 10;
constexpr size_t max_headers = 256;
constexpr size_t max_ignored_bytes = 1 << 16;  // of the body of a redirect or an error

/// "scheme://host:port", as libcurl itself reads the URL.
std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text == nullptr ? "" : lower_case(text);
  };
  const bool is_valid = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = part(CURLUPART_SCHEME);
  if (!is_valid || (scheme != "http" && scheme != "https")) {
    fail(ErrorKind::network, "\"{}\" is not an http or https address. Check HF_ENDPOINT.", io::printable(url));
  }
  return formatted("{}://{}:{}", scheme, part(CURLUPART_HOST), part(CURLUPART_PORT));
}

/// One request and its response, with no redirect followed.
class Transfer {
 public:
  Transfer(CURL* curl, const Request& request) : curl_(curl), request_(request) {}

  Response run(const std::string& url, const std::string& token) {
    const std::string range = formatted("{}-", request_.offset);
    const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
        token.empty() ? nullptr : curl_slist_append(nullptr, ("Authorization: Bearer " + token).c_str()),
        curl_slist_free_all);
    std::array<char, CURL_ERROR_SIZE> reason{};
    curl_easy_setopt(curl_, CURLOPT_URL, url.c_str());
    curl_easy_setopt(curl_, CURLOPT_RANGE, request_.offset > 0 ? range.c_str() : nullptr);
    curl_easy_setopt(curl_, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(curl_, CURLOPT_HEADERFUNCTION, &receive<&Transfer::take_header>);
    curl_easy_setopt(curl_, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(curl_, CURLOPT_WRITEFUNCTION, &receive<&Transfer::take_body>);
    curl_easy_setopt(curl_, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl_, CURLOPT_XFERINFOFUNCTION, &Transfer::tick);
    curl_easy_setopt(curl_, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(curl_, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, reason.data());
    const CURLcode code = curl_easy_perform(curl_);
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, nullptr);
    if (thrown_) std::rethrow_exception(thrown_);
    // A write error is `take_body` cutting off a body that is of no use.
    if (code != CURLE_OK && code != CURLE_WRITE_ERROR) {
      record_failure(code, reason[0] != '\0' ? reason.data() : curl_easy_strerror(code), url);
    }
    return std::move(response_);
  }

 private:
  /// An exception must not pass through libcurl.
  template <bool (Transfer::*take)(std::string_view)>
  static size_t receive(char* data, size_t /*one*/, size_t size, void* self) {
    auto* transfer = static_cast<Transfer*>(self);
    try {
      return (transfer->*take)({data, size}) ? size : 0;
    } catch (...) {
      transfer->thrown_ = std::current_exception();
      return 0;
    }
  }

  /// libcurl calls it at least once a second, also while nothing arrives.
  static int tick(void* self, curl_off_t /*due*/, curl_off_t /*received*/, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
    try {
      check_interrupt();
      return 0;
    } catch (...) {
      static_cast<Transfer*>(self)->thrown_ = std::current_exception();
      return 1;
    }
  }

  bool take_header(std::string_view line) {
    long status = 0;
    curl_easy_getinfo(curl_, CURLINFO_RESPONSE_CODE, &status);
    response_.status = static_cast<int>(status);
    if (line.starts_with("HTTP/")) response_.headers.clear();  // a proxy's answer comes first
    line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
    if (const size_t colon = line.find(':');
        colon != std::string_view::npos && response_.headers.size() < max_headers) {
      const size_t value = std::min(line.find_first_not_of(" \t", colon + 1), line.size());
      response_.headers[lower_case(line.substr(0, colon))] = line.substr(value);
    }
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (response_.succeeded()) {
      request_.on_body(response_, bytes);
    } else {
      response_.detail += bytes;
    }
    return response_.detail.size() < max_ignored_bytes;
  }

  void record_failure(CURLcode code, std::string_view reason, const std::string& url) {
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
      fail(ErrorKind::network,
           "The certificate of {} cannot be verified: {}. Install ca-certificates, or set SSL_CERT_FILE to the bundle "
           "that your network uses.",
           origin_of(url), reason);
    }
    curl_off_t until_request = 0;
    curl_easy_getinfo(curl_, CURLINFO_PRETRANSFER_TIME_T, &until_request);
    const bool unreachable = code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
                             code == CURLE_COULDNT_CONNECT || (code == CURLE_OPERATION_TIMEDOUT && until_request == 0);
    response_.failure = unreachable ? Response::Failure::unreachable : Response::Failure::interrupted;
    response_.detail = reason;
  }

  CURL* curl_;
  const Request& request_;
  Response response_;
  std::exception_ptr thrown_;
};

EVP_MD_CTX* digest_context(const std::shared_ptr<void>& context) { return static_cast<EVP_MD_CTX*>(context.get()); }

}  // namespace

Http::Http(const HubOptions& options) : options_(options) {
  if (!std::ranges::all_of(options.token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    fail(ErrorKind::invalid_argument,
         "The hub token holds a space or a character that is not printable ASCII. Check HF_TOKEN.");
  }
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) fail(ErrorKind::network, "libcurl could not start.");
  handle_ = std::shared_ptr<void>(curl, curl_easy_cleanup);
  const long timeout = options.timeout.count();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "treadle");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 18);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, std::min(timeout, 20L));
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);  // bytes in a second
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, timeout);
  if (!options.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options.certificates.c_str());
}

Response Http::get(const Request& request) {
  const std::string home = origin_of(options_.endpoint);
  std::string url = request.url;
  bool at_home = true;
  for (int step = 0; step <= max_redirects; ++step) {
    const std::string origin = origin_of(url);
    if (home.starts_with("https:") && !origin.starts_with("https:")) {
      fail(ErrorKind::network, "{} sent the download on to {}, which is not encrypted. Check HF_ENDPOINT.", home,
           origin);
    }
    at_home = at_home && origin == home;
    Response response = Transfer(handle_.get(), request).run(url, at_home ? options_.token : "");
    const char* next = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &next);
    if (response.failure != Response::Failure::none || response.status / 100 != 3 || next == nullptr) return response;
    url = next;
  }
  fail(ErrorKind::network, "{} redirects more than {} times. Check HF_ENDPOINT and any proxy.", home, max_redirects);
}

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context_ || EVP_DigestInit(digest_context(context_), kind == Kind::sha1 ? EVP_sha1() : EVP_sha256()) != 1) {
    fail(ErrorKind::unsupported, "OpenSSL offers no {} to check a download with.",
         kind == Kind::sha1 ? "SHA-1" : "SHA-256");
  }
}

void Digest::add(std::string_view bytes) { EVP_DigestUpdate(digest_context(context_), bytes.data(), bytes.size()); }

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  EVP_DigestFinal(digest_context(context_), bytes.data(), &size);
  std::string text;
  for (unsigned i = 0; i < size; ++i) text += formatted("{:02x}", bytes[i]);
  return text;
}

#else

namespace {

[[noreturn]] void fail_without_curl() {
  fail(ErrorKind::unsupported,
       "This build of Treadle cannot download, since it was made without libcurl or OpenSSL. Install "
       "libcurl4-openssl-dev and libssl-dev and build again, or fetch the model with `hf download`.");
}

}  // namespace

Http::Http(const HubOptions& options) : options_(options) { fail_without_curl(); }
Response Http::get(const Request& /*request*/) { fail_without_curl(); }
Digest::Digest(Kind /*kind*/) { fail_without_curl(); }
void Digest::add(std::string_view /*bytes*/) { fail_without_curl(); }
std::string Digest::finish() { fail_without_curl(); }

#endif

}  // namespace treadle::hub

#include "treadle/io/hub/client.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <thread>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub/partial_file.h"
#include "treadle/io/weight_file.h"

namespace treadle::hub {
namespace {

constexpr size_t max_answer_bytes = 32 << 20;
constexpr int max_pages = 200;  // of 1,000 files each
constexpr std::chrono::milliseconds max_pause = std::chrono::seconds(60);

std::string percent_encoded(std::string_view path) {
  std::string text;
  for (const unsigned char letter : path) {
    const bool is_plain = std::isalnum(letter) != 0 || std::string_view("/-._~").find(letter) != std::string_view::npos;
    text += is_plain ? std::string(1, static_cast<char>(letter)) : formatted("%{:02X}", letter);
  }
  return text;
}

/// The URL in a header of the form `<URL>; rel="next"`, which may list others too.
std::string next_link(const std::string& header) {
  const size_t relation = header.find("rel=\"next\"");
  const size_t start = relation == std::string::npos ? relation : header.rfind('<', relation);
  return start == std::string::npos ? "" : header.substr(start + 1, header.find('>', start) - start - 1);
}

bool may_pass(const Response& response) {
  return response.failure != Response::Failure::none || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

/// "HTTP 403: the server's own words", or why there was no whole answer.
std::string describe(const Response& response) {
  if (response.failure != Response::Failure::none) return io::printable(response.detail);
  std::string words = response.header("x-error-message");
  if (words.empty() && !response.detail.starts_with('<')) words = response.detail.substr(0, response.detail.find('\n'));
  return formatted("HTTP {}{}{}", response.status, words.empty() ? "" : ": ", io::printable(words));
}

/// Runs `read` on an answer of the hub, and says where a malformed one came from.
template <class Read>
auto interpret(const std::string& endpoint, const std::string& repository, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(ErrorKind::network, "The answer of {} about {} cannot be used. {}", endpoint, repository, error.what());
  }
}

/// One attempt at the rest of a file. A response that succeeded has left it at its full size.
Response fetch_rest(Http& http, const std::string& url, PartialFile& partial, const Progress& whole,
                    const Reporter& reporter) {
  const uint64_t offset = partial.size();
  bool begun = false;
  bool misplaced = false;
  const auto on_body = [&](const Response& response, std::string_view bytes) {
    if (!std::exchange(begun, true)) {
      misplaced =
          response.status == 206 && !response.header("content-range").starts_with(formatted("bytes {}-", offset));
      if (response.status == 200 || misplaced) partial.clear();  // the server ignored the range
    }
    if (bytes.size() > whole.total - partial.size()) {
      partial.clear();
      fail(ErrorKind::network,
           "The hub sent more of {} than the {} bytes that it lists. Check HF_ENDPOINT and any proxy.", whole.label,
           whole.total);
    }
    partial.append(bytes);
    reporter.progress({.label = whole.label, .done = partial.size(), .total = whole.total});
  };
  Response response = http.get({.url = url, .offset = offset, .on_body = on_body});
  if (misplaced || (response.status == 416 && offset > 0)) {
    partial.clear();
    return {.failure = Response::Failure::interrupted, .detail = "the server could not resume it"};
  }
  if (response.succeeded() && partial.size() < whole.total) {
    return {.failure = Response::Failure::interrupted,
            .detail = formatted("it ended after {} of {} bytes", partial.size(), whole.total)};
  }
  return response;
}

}  // namespace

Client::Client(const HubOptions& options, std::string repository)
    : options_(options),
      endpoint_(options.endpoint.substr(0, options.endpoint.find_last_not_of('/') + 1)),
      repository_(std::move(repository)),
      http_(options) {}

std::string Client::newest_commit() {
  const Page page = get_json(formatted("{}/api/models/{}/revision/main", endpoint_, repository_));
  return interpret(endpoint_, repository_, [&] {
    std::string commit = page.body.at("sha").string("sha");
    if (!is_commit(commit)) fail(ErrorKind::invalid_data, "\"{}\" is not a commit hash.", io::printable(commit));
    return commit;
  });
}

Listing Client::list_files(const std::string& commit) {
  Listing listing;
  std::string url = formatted("{}/api/models/{}/tree/{}?recursive=true", endpoint_, repository_, commit);
  for (int pages = 0; !url.empty(); ++pages) {
    if (pages == max_pages) fail(ErrorKind::limit, "The list of files in {} runs past {} pages.", repository_, pages);
    const Page page = get_json(url);
    interpret(endpoint_, repository_, [&] { add_tree_page(listing, page.body); });
    url = page.next_url;
  }
  return listing;
}

void Client::download(const std::string& commit, const std::string& path, const RemoteFile& file,
                      const std::filesystem::path& target) {
  const std::string url = formatted("{}/{}/resolve/{}/{}", endpoint_, repository_, commit, percent_encoded(path));
  const std::string label = io::printable(path);
  const std::string subject = formatted("{} of {}", label, repository_);
  PartialFile partial(target, file);
  // The first round may have built on bytes that were damaged earlier, so a wrong hash earns a second.
  for (int round = 0; round < 2; ++round) {
    uint64_t furthest = partial.size();
    for (int attempt = 1; partial.size() < file.size; ++attempt) {
      const Response response =
          fetch_rest(http_, url, partial, {.label = label, .total = file.size}, options_.reporter);
      if (partial.size() > furthest) attempt = 1;
      furthest = std::max(furthest, partial.size());
      if (partial.size() < file.size) wait_or_fail(response, attempt, subject);
    }
    if (partial.verify()) return;
    if (round == 0) options_.reporter.note(formatted("{} has the wrong checksum. Downloading it once more.", subject));
  }
  std::filesystem::remove(target);
  fail(ErrorKind::network,
       "{} twice arrived with a checksum other than {}, and was discarded. Check HF_ENDPOINT and any proxy, and pull "
       "again.",
       subject, file.blob());
}

Client::Page Client::get_json(const std::string& url) {
  for (int attempt = 1;; ++attempt) {
    std::string body;
    const auto on_body = [&](const Response& /*response*/, std::string_view bytes) {
      if (body.append(bytes).size() <= max_answer_bytes) return;
      fail(ErrorKind::limit, "The answer of {} about {} is larger than {}.", endpoint_, repository_,
           readable_bytes(max_answer_bytes));
    };
    const Response response = http_.get({.url = url, .on_body = on_body});
    reached_ = reached_ || response.failure != Response::Failure::unreachable;
    if (!response.succeeded()) {
      wait_or_fail(response, attempt, repository_);
    } else if (body.starts_with('<')) {
      fail(ErrorKind::network,
           "{} answered with a web page. Check HF_ENDPOINT, and whether your network wants a sign-in.", endpoint_);
    } else {
      return {.body = interpret(endpoint_, repository_, [&] { return io::parse_bounded_json(body, "It"); }),
              .next_url = next_link(response.header("link"))};
    }
  }
}

void Client::wait_or_fail(const Response& response, int attempt, const std::string& subject) const {
  if (!reached_ || !may_pass(response) || attempt >= options_.attempts) explain(response, subject);
  const std::string asked = response.header("retry-after");
  int asked_seconds = 0;  // stays 0 for a date
  std::from_chars(asked.data(), asked.data() + asked.size(), asked_seconds);
  const std::chrono::milliseconds pause = std::clamp<std::chrono::milliseconds>(
      std::chrono::seconds(asked_seconds), std::min(options_.retry_delay * (1 << std::min(attempt - 1, 16)), max_pause),
      max_pause);
  options_.reporter.note(formatted("Fetching {} failed ({}). Trying again in {} s.", subject, describe(response),
                                   std::chrono::duration<double>(pause).count()));
  using Clock = std::chrono::steady_clock;
  for (const auto end = Clock::now() + pause; Clock::now() < end; check_interrupt()) {
    std::this_thread::sleep_until(std::min(end, Clock::now() + std::chrono::milliseconds(100)));
  }
}

void Client::explain(const Response& response, const std::string& subject) const {
  const std::string page = formatted("{}/{}", endpoint_, repository_);
  std::string advice = "Check HF_ENDPOINT and any proxy.";
  if (response.failure == Response::Failure::unreachable) {
    advice = "Check the network, any proxy and HF_ENDPOINT. Models that `treadle list` shows work without a network.";
  } else if (response.failure == Response::Failure::interrupted) {
    advice = "Try again: a download resumes where it stopped.";
  } else if (response.status == 401 && !options_.token.empty()) {
    advice = "Check the name, and that the token in HF_TOKEN or the token file is still valid.";
  } else if (response.status == 401) {  // also the hub's answer for a name that does not exist
    advice = formatted("Check the name. If the model is private or gated, get access at {} and set HF_TOKEN.", page);
  } else if (response.status == 403) {
    advice =
        formatted("If the model is gated, accept its terms at {} and set HF_TOKEN to a token that may read it.", page);
  } else if (response.status == 404) {
    advice = "The hub does not have it. Check the name, and set HF_TOKEN if the model is private.";
  } else if (response.status == 429) {
    advice = "The hub is limiting requests. Try again in a few minutes; HF_TOKEN raises the limit.";
  } else if (response.status >= 500) {
    advice = "The hub is in trouble. Try again later.";
  }
  fail(response.status == 404 ? ErrorKind::not_found : ErrorKind::network, "Cannot fetch {} from {} ({}). {}", subject,
       endpoint_, describe(response), advice);
}

}  // namespace treadle::hub

#include <charconv>
#include <utility>

#include "treadle/base/file.h"
#include "treadle/base/folders.h"
#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/base/system.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;

/// A path from the environment. A shell leaves a quoted `~` as it is.
std::optional<fs::path> path_in(const char* variable) {
  const std::optional<std::string> value = environment(variable);
  const std::optional<std::string> home = environment("HOME");
  if (value && home && (*value == "~" || value->starts_with("~/"))) return *home + value->substr(1);
  return value;
}

std::optional<fs::path> hugging_face_home() {
  if (auto home = path_in("HF_HOME")) return home;
  if (const auto caches = path_in("XDG_CACHE_HOME")) return *caches / "huggingface";
  if (const auto home = path_in("HOME")) return *home / ".cache" / "huggingface";
  return std::nullopt;
}

fs::path find_cache() {
  for (const char* variable : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto cache = path_in(variable)) return *cache;
  }
  const std::optional<fs::path> home = hugging_face_home();
  if (!home)
    fail(ErrorKind::not_found, "There is no folder for downloaded models, since HOME is not set. Set HF_HOME.");
  return *home / "hub";
}

std::string trimmed(const std::string& text) {
  constexpr const char* blanks = " \t\r\n";
  const size_t start = text.find_first_not_of(blanks);
  return start == std::string::npos ? "" : text.substr(start, text.find_last_not_of(blanks) + 1 - start);
}

std::string find_token() {
  if (const auto token = environment("HF_TOKEN")) return trimmed(*token);
  std::optional<fs::path> file = path_in("HF_TOKEN_PATH");
  if (const auto home = hugging_face_home(); home && !file) file = *home / "token";
  return file && is_there(*file) ? trimmed(read_text(*file)) : "";
}

std::chrono::seconds parse_timeout(const std::string& text) {
  int seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || *end != '\0' || seconds <= 0) {
    fail(ErrorKind::invalid_argument,
         "HF_HUB_DOWNLOAD_TIMEOUT must be a positive whole number of seconds, but is \"{}\".", io::printable(text));
  }
  return std::chrono::seconds(seconds);
}

}  // namespace

HubOptions HubOptions::from_environment(Reporter reporter) {
  HubOptions options{.cache = find_cache(), .token = find_token(), .reporter = std::move(reporter)};
  options.endpoint = environment("HF_ENDPOINT").value_or(options.endpoint);
  options.certificates = environment("SSL_CERT_FILE").value_or(environment("CURL_CA_BUNDLE").value_or(""));
  const std::string offline = lower_case(environment("HF_HUB_OFFLINE").value_or(""));
  options.offline = offline == "1" || offline == "true" || offline == "yes" || offline == "on";
  if (const auto timeout = environment("HF_HUB_DOWNLOAD_TIMEOUT")) options.timeout = parse_timeout(*timeout);
  return options;
}

}  // namespace treadle

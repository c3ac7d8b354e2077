// Models by name from a Hugging Face hub, kept in the cache that huggingface_hub also uses.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/progress.h"

namespace treadle {

struct HubOptions {
  std::filesystem::path cache;  // the folder of models--OWNER--REPO folders
  std::string endpoint = "https://huggingface.co";
  std::string token;         // sent to the endpoint alone
  std::string certificates;  // a bundle of trusted certificates; empty for the system's
  bool offline = false;
  int attempts = 5;                             // at one request, counting those in a row that bring no new bytes
  std::chrono::milliseconds retry_delay{1000};  // before the second attempt; it doubles each time
  std::chrono::seconds timeout{60};             // of silence, before a connection is given up
  Reporter reporter;

  /// Reads HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME, HF_ENDPOINT, HF_TOKEN or the token file, HF_HUB_OFFLINE,
  /// HF_HUB_DOWNLOAD_TIMEOUT, and SSL_CERT_FILE or CURL_CA_BUNDLE.
  static HubOptions from_environment(Reporter reporter = {});
};

/// Whether `text` has the form `owner/repo` or `owner/repo:q4_k_m`. A relative path may have it too, so look for a
/// file first. A name that ends like a model file (`models/a.gguf`) is not one.
bool is_hub_name(std::string_view text);

enum class HubFiles {
  all,
  text,  // configuration, tokenizer and template; a GGUF model holds its own, so it is fetched whole
};

struct CachedModel {
  std::string name;            // as `resolve` and `remove` take it
  std::filesystem::path path;  // a folder with config.json, or a GGUF file (the first part of a split one)
  std::string commit;
  uint64_t bytes = 0;
  bool complete = true;  // false where weights or parts are still missing
};

/// Example: `Hub(HubOptions::from_environment(reporter)).resolve("HuggingFaceTB/SmolLM2-135M-Instruct")`.
class Hub {
 public:
  explicit Hub(HubOptions options = HubOptions::from_environment());

  /// The local folder or GGUF file of a name. It downloads what is missing, and uses no network when nothing is.
  std::filesystem::path resolve(std::string_view name, HubFiles files = HubFiles::all) const;

  /// Asks the hub for the newest commit, and downloads whatever of it is missing.
  CachedModel pull(std::string_view name) const;

  /// Sorted by name.
  std::vector<CachedModel> list() const;

  /// Deletes the files of this name alone, and returns the bytes freed. A name that is not cached is an error.
  uint64_t remove(std::string_view name) const;

 private:
  HubOptions options_;
};

}  // namespace treadle

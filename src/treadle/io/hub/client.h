#pragma once

#include <filesystem>
#include <string>

#include "treadle/io/hub/http.h"
#include "treadle/io/hub/listing.h"

namespace treadle::hub {

/// The hub's API for one repository. It retries what may pass, and explains the rest.
class Client {
 public:
  Client(const HubOptions& options, std::string repository);

  std::string newest_commit();
  Listing list_files(const std::string& commit);

  /// Continues whatever `target` holds until it is the whole file, with the right hash.
  void download(const std::string& commit, const std::string& path, const RemoteFile& file,
                const std::filesystem::path& target);

 private:
  struct Page {
    Json body;
    std::string next_url;
  };

  Page get_json(const std::string& url);
  /// Returns, after a pause, if attempt number `attempt` may be followed by another. Otherwise it throws.
  void wait_or_fail(const Response& response, int attempt, const std::string& subject) const;
  [[noreturn]] void explain(const Response& response, const std::string& subject) const;

  const HubOptions& options_;
  std::string endpoint_;
  std::string repository_;
  Http http_;
  bool reached_ = false;  // whether the hub has ever answered
};

}  // namespace treadle::hub

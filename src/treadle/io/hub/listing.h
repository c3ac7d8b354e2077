#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::hub {

struct RemoteFile {
  uint64_t size = 0;
  std::string git_sha1;
  std::string lfs_sha256;  // empty unless the file is in Git LFS
  std::string xet_hash;    // only passed on to huggingface_hub

  /// The hash of the contents, which is also their name in the cache.
  const std::string& blob() const { return lfs_sha256.empty() ? git_sha1 : lfs_sha256; }
};

/// The files of one commit, by path. The readers below check every path and hash, so each is safe below the cache.
using Listing = std::map<std::string, RemoteFile>;

std::vector<std::string> paths_in(const Listing& listing);

bool is_commit(std::string_view text);

/// Adds the files in one page of the hub's tree API.
void add_tree_page(Listing& listing, const Json& page);

/// The form in which huggingface_hub caches a listing.
Json to_cached_tree(const Listing& listing);
Listing from_cached_tree(const Json& tree);

}  // namespace treadle::hub

#include "treadle/io/hub/listing.h"

#include <utility>

#include "treadle/base/format.h"
#include "treadle/io/file_names.h"

namespace treadle::hub {
namespace {

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string optional_text(const Json& object, std::string_view key) {
  const Json* value = object.find(key);
  return value == nullptr ? "" : value->string(key);
}

uint64_t size_in(const Json& file) {
  const int64_t size = file.at("size").integer("size");
  if (size < 0) fail(ErrorKind::invalid_data, "A file has the size {}.", size);
  return size;
}

void add_checked(Listing& listing, const std::string& path, RemoteFile file) {
  if (!io::stays_inside(path)) {
    fail(ErrorKind::invalid_data, "The file name \"{}\" would leave the cache.", io::printable(path));
  }
  if (file.blob().starts_with('*')) {
    fail(ErrorKind::invalid_data,
         "The checksum of {} is hidden, as it is for a gated model. Accept the model's terms on its page, and set "
         "HF_TOKEN.",
         io::printable(path));
  }
  if (!is_hex(file.blob(), file.lfs_sha256.empty() ? 40 : 64)) {
    fail(ErrorKind::invalid_data, "The checksum of {} is \"{}\", which is not a hash.", io::printable(path),
         io::printable(file.blob()));
  }
  if (!is_hex(file.xet_hash, 64)) file.xet_hash.clear();
  listing[path] = std::move(file);
}

}  // namespace

std::vector<std::string> paths_in(const Listing& listing) {
  std::vector<std::string> paths;
  for (const auto& [path, file] : listing) paths.push_back(path);
  return paths;
}

bool is_commit(std::string_view text) { return is_hex(text, 40); }

void add_tree_page(Listing& listing, const Json& page) {
  for (const Json& item : page.array("The list of files")) {
    if (item.at("type").string("type") != "file") continue;
    const Json* lfs = item.find("lfs");
    add_checked(listing, item.at("path").string("path"),
                {.size = size_in(item),
                 .git_sha1 = item.at("oid").string("oid"),
                 .lfs_sha256 = lfs == nullptr ? "" : lfs->at("oid").string("lfs.oid"),
                 .xet_hash = optional_text(item, "xetHash")});
  }
}

Json to_cached_tree(const Listing& listing) {
  Json::Object files;
  for (const auto& [path, file] : listing) {
    Json entry = Json::Object{{"size", file.size}, {"blob_id", file.git_sha1}};
    if (!file.lfs_sha256.empty()) {
      entry.set("lfs_sha256", file.lfs_sha256);
      entry.set("lfs_size", file.size);
    }
    if (!file.xet_hash.empty()) entry.set("xet_hash", file.xet_hash);
    files.emplace_back(path, std::move(entry));
  }
  return Json::Object{{"format_version", 1}, {"files", std::move(files)}};
}

Listing from_cached_tree(const Json& tree) {
  if (const int64_t version = tree.at("format_version").integer("format_version"); version != 1) {
    fail(ErrorKind::unsupported, "The list of files has format version {}.", version);
  }
  Listing listing;
  for (const auto& [path, entry] : tree.at("files").object("files")) {
    add_checked(listing, path,
                {.size = size_in(entry),
                 .git_sha1 = entry.at("blob_id").string("blob_id"),
                 .lfs_sha256 = optional_text(entry, "lfs_sha256"),
                 .xet_hash = optional_text(entry, "xet_hash")});
  }
  return listing;
}

}  // namespace treadle::hub

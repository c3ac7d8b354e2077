#include "treadle/models/side_files.h"

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/json_file.h"

namespace treadle {

bool SideFiles::has(std::string_view name) const {
  std::error_code ignored;
  return contents_ ? contents_->contains(name)
                   : std::filesystem::exists(std::filesystem::symlink_status(path_ / name, ignored));
}

std::string SideFiles::read(std::string_view name) const {
  if (!contents_) return read_file(path_ / name);
  if (!has(name)) fail(ErrorKind::not_found, "{} holds no {}.", path_.string(), name);
  return contents_->find(name)->second;
}

Json SideFiles::json(std::string_view name) const { return parse_json_file(read(name), label(name)); }

ModelConfig SideFiles::settings(std::string_view name) const {
  return {has(name) ? json(name) : Json::Object{}, label(name)};
}

}  // namespace treadle

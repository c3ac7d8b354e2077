#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace treadle::hub {

/// `owner/repo` or `owner/repo:tag`.
struct Name {
  std::string repository;  // safe in a URL, and as a folder's name once its slash is replaced
  std::string tag;         // in lower case; picks a GGUF file, and is never used as a path

  static std::optional<Name> try_parse(std::string_view text);
  static Name parse(std::string_view text);

  std::string text() const { return tag.empty() ? repository : repository + ":" + tag; }
};

}  // namespace treadle::hub

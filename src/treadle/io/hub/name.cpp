#include "treadle/io/hub/name.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "treadle/base/format.h"
#include "treadle/base/strings.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub.h"

namespace treadle {
namespace hub {
namespace {

/// The hub's rule for an owner or a repository. It bans "--", which stands for the slash in the cache.
bool is_identifier(std::string_view text) {
  const auto is_word = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const auto is_allowed = [&](char letter) { return is_word(letter) || letter == '-' || letter == '.'; };
  return !text.empty() && text.size() <= 96 && std::ranges::all_of(text, is_allowed) && is_word(text.front()) &&
         is_word(text.back()) && text.find("--") == std::string_view::npos && text.find("..") == std::string_view::npos;
}

}  // namespace

std::optional<Name> Name::try_parse(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == std::string_view::npos || colon == text.size() - 1) return std::nullopt;
  if (!is_identifier(repository.substr(0, slash)) || !is_identifier(repository.substr(slash + 1))) return std::nullopt;
  return Name{.repository = std::string(repository),
              .tag = colon == std::string_view::npos ? "" : lower_case(text.substr(colon + 1))};
}

Name Name::parse(std::string_view text) {
  const std::optional<Name> name = try_parse(text);
  if (!name) {
    fail(ErrorKind::invalid_argument, "\"{}\" is not a hub name. Write owner/repo or owner/repo:q4_k_m.",
         io::printable(text));
  }
  return *name;
}

}  // namespace hub

bool is_hub_name(std::string_view text) {
  const std::optional<hub::Name> name = hub::Name::try_parse(text);
  if (!name) return false;
  const auto ends_with = [&](const char* extension) { return text.ends_with(extension); };
  return !name->tag.empty() ||
         std::ranges::none_of(std::array{".gguf", ".safetensors", ".apr", ".json", ".jinja"}, ends_with);
}

}  // namespace treadle

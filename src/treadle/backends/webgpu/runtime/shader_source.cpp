#include "treadle/backends/webgpu/runtime/shader_source.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "treadle/base/format.h"

namespace treadle::webgpu {
namespace {

constexpr std::pair<std::string_view, std::string_view> files[] = {
#include "shader_files.inc"
};

std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), first.size() + 1));
  return first;
}

std::string_view unindented(std::string_view line) {
  return line.substr(std::min(line.size(), line.find_first_not_of(' ')));
}

/// Takes the lines up to the matching #end, and returns those before and after its #else.
std::pair<std::string, std::string> take_block(std::string_view& text) {
  std::pair<std::string, std::string> parts;
  std::string* part = &parts.first;
  for (int depth = 0; !text.empty();) {
    const std::string_view line = take_until(text, '\n');
    const std::string_view bare = unindented(line);
    if (bare.starts_with("#if ") || bare.starts_with("#for ")) ++depth;
    if (bare == "#end" && depth-- == 0) return parts;
    if (bare == "#else" && depth == 0) {
      part = &parts.second;
    } else {
      part->append(line).push_back('\n');
    }
  }
  fail(ErrorKind::invalid_data, "webgpu: a shader lacks an #end.");
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at))
    text.replace(at, from.size(), to);
  return text;
}

struct Expansion {
  int64_t count_of(std::string_view word) const {
    if (int64_t number = 0; std::from_chars(word.begin(), word.end(), number).ec == std::errc()) return number;
    for (const auto& [name, value] : constants) {
      if (name == word) return value;
    }
    fail(ErrorKind::invalid_data, "webgpu: a shader reads the constant {}, which its kernel does not give.", word);
  }

  void include(std::string_view name) {
    const auto* file = std::ranges::find_if(files, [&](const auto& entry) { return entry.first == name; });
    if (file == std::end(files)) fail(ErrorKind::not_found, "webgpu: there is no shader {}.", name);
    if (included.insert(file->first).second) expand(file->second);
  }

  void expand(std::string_view text) {
    while (!text.empty()) {
      const std::string_view line = take_until(text, '\n');
      std::string_view rest = unindented(line);
      const std::string_view directive = take_until(rest, ' ');
      if (directive == "#include") {
        include(rest);
      } else if (directive == "#if") {
        const auto [first, second] = take_block(text);
        expand(count_of(rest) != 0 ? first : second);
      } else if (directive == "#for") {
        const std::string variable = formatted("${}", take_until(rest, ' '));
        const std::string body = take_block(text).first;
        for (int64_t i = 0; i < count_of(rest); ++i) expand(replaced(body, variable, std::to_string(i)));
      } else {
        result.append(line).push_back('\n');
      }
    }
  }

  const Constants& constants;
  std::set<std::string_view> included;
  std::string result;
};

}  // namespace

std::string shader_source(std::string_view name, const Constants& constants) {
  Expansion expansion = {constants};
  expansion.include("main");
  expansion.include(name);
  return expansion.result;
}

}  // namespace treadle::webgpu

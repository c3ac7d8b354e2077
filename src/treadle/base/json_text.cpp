// Json to and from text: the only file that sees the JSON library.
#include <nlohmann/json.hpp>

#include <limits>
#include <unordered_map>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/base/json.h"
#include "treadle/base/json_file.h"

namespace treadle {
namespace {

void merge_repeated_keys(Json::Object& members) {
  std::unordered_map<std::string_view, size_t> places(members.size());
  size_t kept = 0;
  for (size_t i = 0; i < members.size(); ++i) {
    if (const auto earlier = places.find(members[i].first); earlier != places.end()) {
      members[earlier->second].second = std::move(members[i].second);
      continue;
    }
    if (kept != i) members[kept] = std::move(members[i]);
    places.emplace(members[kept].first, kept);
    ++kept;
  }
  members.resize(kept);
}

/// Receives the parser's events.
class Builder {
 public:
  Builder(std::string_view source, int64_t max_values) : source_(source), max_values_(max_values) {}

  Json take() { return std::move(result_); }

  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return value > std::numeric_limits<int64_t>::max() ? add(static_cast<double>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::string_view(value)); }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return false; }
  bool start_array(size_t /*size*/) { return open(); }
  bool start_object(size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    open_.back().members.emplace_back(name, Json());
    return true;
  }

  bool end_array() { return close(std::move(open_.back().items)); }

  bool end_object() {
    merge_repeated_keys(open_.back().members);
    return close(std::move(open_.back().members));
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const std::exception& error) const {
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);  // the library's error number
    fail(ErrorKind::invalid_data, "{} is not valid JSON: {}", source_, reason.substr(0, 300));
  }

 private:
  struct Container {
    Json::Array items;
    Json::Object members;
  };

  bool open() {
    if (open_.size() == Json::max_depth)
      fail(ErrorKind::limit, "{} nests deeper than {} levels.", source_, open_.size());
    open_.emplace_back();
    return true;
  }

  bool close(Json value) {
    open_.pop_back();
    return add(std::move(value));
  }

  bool add(Json value) {
    if (++values_ > max_values_)
      fail(ErrorKind::limit, "{} has more than {} JSON values.", source_, with_commas(max_values_));
    if (open_.empty()) {
      result_ = std::move(value);
    } else if (open_.back().members.empty()) {
      open_.back().items.push_back(std::move(value));
    } else {
      open_.back().members.back().second = std::move(value);
    }
    return true;
  }

  std::string_view source_;
  int64_t max_values_;
  int64_t values_ = 0;
  std::vector<Container> open_;
  Json result_;
};

nlohmann::ordered_json convert(const Json& value) {
  if (value.is_bool()) return value.boolean();
  if (value.is_integer()) return value.integer();
  if (value.is_number()) return value.number();
  if (value.is_string()) return value.string();
  if (value.is_array()) {
    nlohmann::ordered_json::array_t items;
    for (const Json& item : value.array()) items.push_back(convert(item));
    return items;
  }
  if (value.is_object()) {
    nlohmann::ordered_json::object_t members;
    members.reserve(value.object().size());
    for (const auto& [key, member] : value.object()) members.emplace_back(key, convert(member));
    return members;
  }
  return nullptr;
}

/// Python writes an infinite number as a bare word, as in a Mamba-2's configuration. This gives each the spelling of
/// transformers 5, which is JSON.
std::string with_spelled_infinities(std::string text) {
  constexpr std::string_view word = "Infinity";
  if (text.find(word) == std::string::npos) return text;
  std::string spelled;
  bool quoted = false;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t sign = rest[0] == '-' ? 1 : 0;
    const bool infinite = !quoted && rest.substr(sign).starts_with(word);
    const size_t character = rest[0] == '\\' ? 2 : 1;
    const std::string_view piece = rest.substr(0, infinite ? sign + word.size() : character);
    if (piece == "\"") quoted = !quoted;
    spelled += infinite ? formatted(R"({{"__float__": "{}"}})", piece) : piece;
    rest.remove_prefix(piece.size());
  }
  return spelled;
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source, int64_t max_values) {
  Builder builder(source, max_values);
  nlohmann::json::sax_parse(text, &builder);
  return builder.take();
}

Json Json::parse(std::string_view text, std::string_view source) {
  return parse_json(text, source, std::numeric_limits<int64_t>::max());
}

Json Json::read(const std::filesystem::path& path) { return parse_json_file(read_file(path), path.string()); }

Json parse_json_file(std::string_view bytes, std::string_view source) {
  if (bytes.size() > max_json_file_bytes) {
    fail(ErrorKind::limit, "{} is larger than the {} that a JSON file may have.", source,
         readable_bytes(max_json_file_bytes));
  }
  return parse_json(with_spelled_infinities(clean_text(bytes, source)), source, max_json_file_values);
}

std::string Json::dump(bool indented) const {
  return convert(*this).dump(indented ? 2 : -1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace treadle

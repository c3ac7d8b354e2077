#include "treadle/text/jinja/variables.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/base/utf8.h"

namespace treadle::jinja {
namespace {

enum class Origin { checkpoint, caller, messages, message };

struct Place {
  std::string_view variable;
  Origin origin;
  int nesting = 0;

  Place inside(Origin inner) const { return {variable, origin == Origin::checkpoint ? origin : inner, nesting + 1}; }
};

bool is_plain_word(const Json& json) {
  return json.is_string() && std::ranges::all_of(json.string(), [](char byte) {
           return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || (byte >= '0' && byte <= '9') ||
                  byte == '_';
         });
}

Text convert_text(const std::string& text, const Place& place) {
  require_utf8(text, place.variable);
  return Text(text, place.origin != Origin::checkpoint);
}

Value convert(const Json& json, const Place& place) {
  if (place.nesting > max_nesting) {
    fail(ErrorKind::limit, "{} is nested more than {} levels deep.", place.variable, max_nesting);
  }
  if (json.is_null()) return {};
  if (json.is_bool()) return json.boolean();
  if (json.is_integer()) return json.integer();
  if (json.is_number()) return json.number();
  if (json.is_string()) return convert_text(json.string(), place);
  if (json.is_array()) {
    const Place inner = place.inside(place.origin == Origin::messages ? Origin::message : Origin::caller);
    Items items;
    for (const Json& item : json.array()) items.push(convert(item, inner));
    return items;
  }
  Dict dict;
  for (const auto& [key, member] : json.object()) {
    // Some templates spell a control token as '<|' + message.role + '|>'.
    const bool names_token = place.origin == Origin::message && key == "role" && is_plain_word(member);
    dict.add(convert_text(key, place),
             convert(member, place.inside(names_token ? Origin::checkpoint : Origin::caller)));
  }
  return dict;
}

Origin origin_of(std::string_view variable) {
  if (variable.ends_with("_token")) return Origin::checkpoint;
  return variable == "messages" ? Origin::messages : Origin::caller;
}

}  // namespace

Dict template_variables(const Json& defaults, const Json& variables) {
  Dict result;
  for (const auto& [name, json] : defaults.object()) result.set(Text(name), convert(json, {name, Origin::checkpoint}));
  for (const auto& [name, json] : variables.object("the template's variables")) {
    result.set(Text(name), convert(json, {name, origin_of(name)}));
  }
  return result;
}

}  // namespace treadle::jinja

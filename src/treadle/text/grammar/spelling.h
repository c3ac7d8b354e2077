#pragma once

#include <map>
#include <optional>
#include <string>

#include "treadle/base/json.h"
#include "treadle/text/grammar/grammar.h"

namespace treadle::grammar {

/// The notation of a value.
struct Syntax {
  enum class Kind {
    json,
    gemma,          // JSON without spaces or escapes, with bare keys, and with strings between two `quote`s
    xml_arguments,  // an object, as <parameter=key> elements
    xml_value,      // within one of those: a string as it is, and anything else as JSON
  };

  Kind kind = Kind::json;
  std::string quote;
};

/// Adds the paths of spaces, strings and keys to a grammar. Each returns the state in which its path ends.
class Spelling {
 public:
  explicit Spelling(Grammar& grammar) : grammar_(grammar) {}

  /// Nothing, a space, or a line break or two with an indentation: never so much that a model could get lost in it.
  StateId space(StateId from);
  /// Any one of the texts. Each character is a counted edge.
  StateId string(StateId from, const Automaton& texts, const Syntax& syntax);
  /// A value that is neither an array nor an object.
  StateId literal(StateId from, const Json& value, const Syntax& syntax);
  /// A property's name, up to where its value begins.
  StateId key(StateId from, const std::string& name, const Syntax& syntax);
  StateId key(StateId from, const Automaton& names, const Syntax& syntax);

 private:
  StateId characters(StateId from, const Automaton& texts, bool escaped);
  StateId character_rule(const CharacterSet& characters, bool escaped);
  void add_escapes(StateId rule, const CharacterSet& characters);

  Grammar& grammar_;
  std::optional<StateId> space_;
  std::map<std::pair<CharacterSet, bool>, StateId> character_rules_;
};

}  // namespace treadle::grammar

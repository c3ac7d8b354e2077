#include "treadle/text/grammar/spelling.h"

#include "treadle/base/format.h"

namespace treadle::grammar {
namespace {

using Kind = Syntax::Kind;

CharacterSet must_be_escaped() { return CharacterSet::between(0, 0x1F) | CharacterSet::of(U"\"\\"); }

/// What no string may hold, since it would end there.
std::string terminator(const Syntax& syntax) { return syntax.kind == Kind::gemma ? syntax.quote : "</parameter>"; }

}  // namespace

StateId Spelling::space(StateId from) {
  if (!space_) {
    space_ = grammar_.add();
    grammar_.accept(grammar_.bytes(*space_, pattern_texts(R"(^( |\n\n?( {0,32}|\t{1,8}))$)", grammar_.budget())));
  }
  return grammar_.optional(from, grammar_.call(from, *space_));
}

void Spelling::add_escapes(StateId rule, const CharacterSet& characters) {
  if (characters == CharacterSet::all()) {
    // A character beyond U+FFFF is a pair of surrogates, and neither stands alone.
    const std::string digit = "[0-9a-fA-F]";
    const std::string pattern = formatted(
        R"(^\\(["\\/bfnrt]|u([0-9a-ce-fA-CE-F]{0}|[dD][0-7]|[dD][89abAB]{0}{0}\\u[dD][c-fC-F]){0}{0})$)", digit);
    return grammar_.accept(grammar_.bytes(rule, pattern_texts(pattern, grammar_.budget())));
  }
  for (const CharacterSet escaped = characters & must_be_escaped(); const auto [low, high] : escaped.ranges()) {
    for (char32_t code = low; code <= high; ++code) {
      const std::string quoted = Json(std::string(1, static_cast<char>(code))).dump();
      grammar_.accept(grammar_.text(rule, quoted.substr(1, quoted.size() - 2)));
    }
  }
}

StateId Spelling::character_rule(const CharacterSet& characters, bool escaped) {
  const auto [place, added] = character_rules_.try_emplace({characters, escaped});
  if (!added) return place->second;
  const StateId rule = place->second = grammar_.add();
  // Encodings share their tails, which keeps the recognizer's nodes few.
  std::map<std::tuple<uint8_t, uint8_t, StateId>, StateId> tails;
  const StateId end = grammar_.add();
  grammar_.accept(end);
  for (const std::vector<ByteRange>& encoding : (escaped ? characters & ~must_be_escaped() : characters).utf8()) {
    StateId to = end;
    for (size_t i = encoding.size() - 1; i > 0; --i) {
      const auto [tail, is_new] = tails.try_emplace({encoding[i].low, encoding[i].high, to});
      if (is_new) {
        tail->second = grammar_.add();
        grammar_.add_edge(tail->second, {.kind = Grammar::Edge::Kind::bytes, .bytes = encoding[i], .to = to});
      }
      to = tail->second;
    }
    grammar_.add_edge(rule, {.kind = Grammar::Edge::Kind::bytes, .bytes = encoding[0], .to = to});
  }
  if (escaped) add_escapes(rule, characters);
  return rule;
}

StateId Spelling::characters(StateId from, const Automaton& texts, bool escaped) {
  std::vector<StateId> states;
  while (states.size() < texts.states.size()) states.push_back(grammar_.add());
  const StateId end = grammar_.add();
  grammar_.link(from, states[0]);
  for (size_t i = 0; i < states.size(); ++i) {
    if (texts.states[i].accepting) grammar_.link(states[i], end);
    for (const Automaton::Edge& edge : texts.states[i].edges) {
      const StateId rule = character_rule(edge.characters, escaped);
      grammar_.add_edge(states[i],
                        {.kind = Grammar::Edge::Kind::call, .counted = true, .rule = rule, .to = states[edge.to]});
    }
  }
  return end;
}

StateId Spelling::string(StateId from, const Automaton& texts, const Syntax& syntax) {
  if (syntax.kind == Kind::json) return grammar_.text(characters(grammar_.text(from, "\""), texts, true), "\"");
  const bool is_gemma = syntax.kind == Kind::gemma;
  const Automaton safe = intersection(texts, texts_without(characters_of(terminator(syntax))), grammar_.budget());
  const bool can_imitate = !terminator(syntax).starts_with('\xFF');  // text is never a control token
  const StateId end =
      characters(grammar_.text(from, is_gemma ? syntax.quote : "\n"), can_imitate ? safe : texts, false);
  return grammar_.text(end, is_gemma ? syntax.quote : "\n");
}

StateId Spelling::literal(StateId from, const Json& value, const Syntax& syntax) {
  if (syntax.kind == Kind::json) return grammar_.text(from, value.dump());
  const std::string text = value.is_string() ? value.string() : value.dump();
  if (text.find(terminator(syntax)) != std::string::npos) return grammar_.add();  // it cannot be written
  if (syntax.kind == Kind::xml_value) return grammar_.text(from, "\n" + text + "\n");
  return grammar_.text(from, value.is_string() ? syntax.quote + text + syntax.quote : text);
}

StateId Spelling::key(StateId from, const std::string& name, const Syntax& syntax) {
  if (syntax.kind == Kind::json) return space(grammar_.text(from, Json(name).dump() + ":"));
  if (syntax.kind != Kind::gemma) return grammar_.text(from, "<parameter=" + name + ">");
  const bool can_be_bare = !name.empty() && name.find_first_of(":,{}[] \t\r\n\"") == std::string::npos;
  return grammar_.text(from, (can_be_bare ? name : syntax.quote + name + syntax.quote) + ":");
}

StateId Spelling::key(StateId from, const Automaton& names, const Syntax& syntax) {
  if (syntax.kind == Kind::json) return space(grammar_.text(string(from, names, syntax), ":"));
  Budget& budget = grammar_.budget();
  const Automaton words = intersection(names, pattern_texts(R"(^[\w$.@/-]+$)", budget), budget);
  if (syntax.kind == Kind::gemma) return grammar_.text(grammar_.bytes(from, words), ":");
  return grammar_.text(grammar_.bytes(grammar_.text(from, "<parameter="), words), ">");
}

}  // namespace treadle::grammar

#include "treadle/text/grammar/schema_grammar.h"

#include <algorithm>
#include <functional>

#include "treadle/base/format.h"
#include "treadle/text/grammar/schema.h"

namespace treadle::grammar {
namespace {

using Kind = Syntax::Kind;

/// Makes a rule for each type of each alternative. Their bodies wait in a queue, so recursion in a schema needs none
/// here.
class Compiler {
 public:
  Compiler(Grammar& grammar, Spelling& spelling, const Json& schema, const ValueOptions& options)
      : grammar_(grammar),
        budget_(grammar.budget()),
        spelling_(spelling),
        schema_(schema, options.name, budget_),
        options_(options) {}

  StateId compile(StateId from) {
    const Json object = Json::Object{{"type", "object"}};
    AllOf all = {&schema_.root()};
    if (options_.must_be_object) all.push_back(&object);
    const StateId end = value(from, all, options_.syntax.kind);
    for (; !bodies_.empty(); bodies_.pop_front()) bodies_.front()();
    return end;
  }

 private:
  struct Member {
    StateId rule = 0;
    bool required = false;
  };

  Syntax syntax(Kind kind) const { return {kind, options_.syntax.quote}; }
  StateId space(StateId from, Kind kind) { return kind == Kind::json ? spelling_.space(from) : from; }
  StateId comma(StateId from, Kind kind) {
    return kind == Kind::xml_arguments ? from : space(grammar_.text(from, ","), kind);
  }
  void count_call(StateId from, StateId rule, StateId to) {
    grammar_.add_edge(from, {.kind = Grammar::Edge::Kind::call, .counted = true, .rule = rule, .to = to});
  }

  StateId value(StateId from, const AllOf& schemas, Kind kind) {
    const StateId end = grammar_.add();
    for (const Alternative& alternative : schema_.alternatives(schemas)) {
      auto [place, added] = rules_.try_emplace({alternative.terms, kind});
      if (added) place->second = rules_of(alternative, kind);
      for (const StateId rule : place->second)
        grammar_.add_edge(from, {.kind = Grammar::Edge::Kind::call, .rule = rule, .to = end});
    }
    return end;
  }

  std::vector<StateId> rules_of(const Alternative& alternative, Kind kind) {
    ValueLimits limits = schema_.exclusive_limits(alternative);
    std::vector<StateId> rules = {literal_rule(alternative, limits, kind)};
    if (limits.literals) return rules;
    if (limits.types & type::string) rules.push_back(string_rule(alternative, limits, kind));

    const Kind inner = kind == Kind::xml_value ? Kind::json : kind;
    const auto add = [&](StateId rule) { rules.push_back(inner == kind ? rule : on_its_own_line(rule)); };
    const auto later = [&](auto body) {
      const StateId rule = grammar_.add();
      bodies_.emplace_back([=, this] { (this->*body)(rule, alternative, limits, inner); });
      add(rule);
    };
    if (limits.types & type::number) add(number_rule(limits));
    if (limits.types & type::array) later(&Compiler::array_body);
    if (limits.types & type::object) later(&Compiler::object_body);
    return rules;
  }

  StateId on_its_own_line(StateId inner) {
    const StateId rule = grammar_.add();
    grammar_.accept(grammar_.text(grammar_.call(grammar_.text(rule, "\n"), inner), "\n"));
    return rule;
  }

  bool admits(const Alternative& alternative, const ValueLimits& limits, const Json& literal) {
    const auto matches = [&](const Terms* terms) {
      return std::ranges::all_of(terms->patterns,
                                 [&](const Automaton& texts) { return texts.accepts(literal.string(), budget_); });
    };
    return limits.may_admit(literal) && (!literal.is_string() || std::ranges::all_of(alternative.terms, matches));
  }

  StateId literal_rule(const Alternative& alternative, ValueLimits limits, Kind kind) {
    const StateId rule = grammar_.add();
    for (const Json& literal : std::exchange(limits.literals, {}).value_or(Json::Array{Json(), true, false})) {
      if (admits(alternative, limits, literal)) grammar_.accept(spelling_.literal(rule, literal, syntax(kind)));
    }
    return rule;
  }

  StateId number_rule(const ValueLimits& limits) {
    const bool whole = (limits.types & type::fraction) == 0;
    const auto [place, added] = number_rules_.try_emplace({limits.numbers, whole});
    if (added) {
      place->second = grammar_.add();
      grammar_.accept(grammar_.bytes(place->second, number_texts(limits.numbers, whole, budget_)));
    }
    return place->second;
  }

  /// All but the longest length.
  Automaton texts(const Alternative& alternative, const ValueLimits& limits) {
    Automaton all = texts_of(CharacterSet::all(), limits.characters.least, budget_);
    for (const Terms* terms : alternative.terms) {
      for (const Automaton& pattern : terms->patterns) all = intersection(all, pattern, budget_);
    }
    return all;
  }

  StateId string_rule(const Alternative& alternative, const ValueLimits& limits, Kind kind) {
    const StateId rule = grammar_.add();
    grammar_.limit(rule, limits.characters.most);
    grammar_.accept(spelling_.string(rule, texts(alternative, limits), syntax(kind)));
    return rule;
  }

  void array_body(StateId rule, const Alternative& array, const ValueLimits& limits, Kind kind) {
    size_t distinct = std::max(limits.items.least, 1);  // the items before those that one loop serves
    for (const Terms* terms : array.terms) distinct = std::max(distinct, terms->first_items.size());
    grammar_.limit(rule, limits.items.most);
    const StateId closing = grammar_.add();
    grammar_.accept(grammar_.text(closing, "]"));

    StateId at = grammar_.text(rule, "[");
    for (size_t count = 0; count <= distinct; ++count) {
      if (limits.items.contains(count)) grammar_.link(count == 0 ? at : space(at, kind), closing);
      const StateId end = value(count == 0 ? space(at, kind) : comma(at, kind), array.item(count), kind);
      const StateId next = count == distinct ? at : grammar_.add();
      grammar_.add_edge(end, {.counted = true, .to = next});
      at = next;
    }
  }

  /// Ends the rule of a property, from where its key has ended.
  void member_value(StateId from, const AllOf& schemas, Kind kind) {
    if (kind != Kind::xml_arguments) return grammar_.accept(value(from, schemas, kind));
    grammar_.accept(grammar_.text(value(from, schemas, Kind::xml_value), "</parameter>\n"));
  }

  std::vector<Alternative> name_alternatives(const Alternative& object) {
    AllOf schemas;
    for (const Terms* terms : object.terms) schemas.push_back(terms->property_names);
    std::erase(schemas, nullptr);
    return schema_.alternatives(schemas);
  }

  std::vector<Member> listed_members(const Alternative& object, Kind kind) {
    std::vector<std::string> names = object.names();
    budget_.spend(names.size() * names.size() / 64);                 // each is looked up in the list of all
    if (kind == Kind::gemma) std::sort(names.begin(), names.end());  // as its template writes them
    const std::vector<Alternative> allowed = name_alternatives(object);
    std::vector<Member> members;
    for (const std::string& name : names) {
      const StateId rule = grammar_.add();
      const auto allows = [&](const Alternative& each) { return admits(each, schema_.exclusive_limits(each), name); };
      if (std::ranges::any_of(allowed, allows))
        member_value(spelling_.key(rule, name, syntax(kind)), object.property(name), kind);
      members.push_back({rule, object.is_required(name)});
    }
    return members;
  }

  StateId other_member(const Alternative& object, Kind kind) {
    const StateId rule = grammar_.add();
    if (!object.is_open()) return rule;
    const std::vector<std::string> listed = object.names();
    const AllOf schemas = object.property(std::nullopt);
    for (const Alternative& names : name_alternatives(object)) {
      const ValueLimits limits = schema_.exclusive_limits(names);
      const size_t choices = limits.literals ? limits.literals->size() : 0;
      budget_.spend(choices * (choices + listed.size()) / 16);
      for (const Json& name : limits.literals.value_or(Json::Array{})) {
        if (name.is_string() && admits(names, limits, name) && std::ranges::count(listed, name.string()) == 0)
          member_value(spelling_.key(rule, name.string(), syntax(kind)), schemas, kind);
      }
      if (limits.literals || (limits.types & type::string) == 0) continue;
      Automaton others = intersection(texts(names, limits), texts_other_than(listed, budget_), budget_);
      if (limits.characters.most != unlimited)
        others =
            intersection(others, pattern_texts(formatted("^[^]{{0,{}}}$", limits.characters.most), budget_), budget_);
      member_value(spelling_.key(rule, others, syntax(kind)), schemas, kind);
    }
    return rule;
  }

  void object_body(StateId rule, const Alternative& object, const ValueLimits& limits, Kind kind) {
    std::vector<Member> members = listed_members(object, kind);
    const size_t least = limits.properties.least;
    // Unlisted names might repeat, and would then be one property.
    const size_t required = std::ranges::count(members, true, &Member::required);
    if (object.is_open() && least > required + 1) {
      fail(ErrorKind::unsupported,
           "{}: minProperties cannot be enforced on more than one property that is not listed and required.",
           options_.name);
    }
    members.push_back({other_member(object, kind)});
    grammar_.limit(rule, limits.properties.most);
    if (least > members.size()) return;

    const bool is_xml = kind == Kind::xml_arguments;
    const StateId opened = grammar_.text(rule, is_xml ? "\n" : "{");
    const StateId closing = grammar_.add();
    grammar_.accept(is_xml ? closing : grammar_.text(closing, "}"));
    if (least == 0 && required == 0) grammar_.link(opened, closing);
    member_sequence(space(opened, kind), members, least <= required ? 1 : least, closing, kind);
  }

  /// At least `least` members, which is not 0, in their order. The last one, for unlisted names, may repeat.
  void member_sequence(StateId from, const std::vector<Member>& members, size_t least, StateId closing, Kind kind) {
    // before[i * least + n]: member i or a later one comes next, after n others or, for the last n, after at least n.
    std::vector<StateId> before;
    while (before.size() < members.size() * least) before.push_back(grammar_.add());
    grammar_.link(from, before[0]);
    bool may_close = true;
    for (size_t i = members.size(); i-- > 0;) {
      const size_t next = std::min(i + 1, members.size() - 1) * least;
      for (size_t count = 0; count < least; ++count) {
        const StateId after = grammar_.add();
        count_call(before[i * least + count], members[i].rule, after);
        grammar_.link(comma(after, kind), before[next + std::min(count + 1, least - 1)]);
        if (may_close && count + 1 == least) grammar_.link(space(after, kind), closing);
        if (!members[i].required && i + 1 < members.size())
          grammar_.link(before[i * least + count], before[next + count]);
      }
      may_close &= !members[i].required;
    }
  }

  Grammar& grammar_;
  Budget& budget_;
  Spelling& spelling_;
  Schema schema_;
  const ValueOptions& options_;
  std::map<std::pair<std::vector<const Terms*>, Kind>, std::vector<StateId>> rules_;
  std::map<std::pair<NumberRange, bool>, StateId> number_rules_;
  std::deque<std::function<void()>> bodies_;
};

}  // namespace

StateId add_value(Grammar& grammar, Spelling& spelling, StateId from, const Json& schema, const ValueOptions& options) {
  return Compiler(grammar, spelling, schema, options).compile(from);
}

}  // namespace treadle::grammar

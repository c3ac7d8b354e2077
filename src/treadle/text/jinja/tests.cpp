// What may follow `is`.
#include "treadle/base/format.h"
#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/operators.h"
#include "treadle/text/jinja/printing.h"
#include "treadle/text/jinja/unicode.h"

namespace treadle::jinja {
namespace {

template <Kind... kinds>
Value is_kind(const Call& call) {
  return (call.self.is(kinds) || ...);
}

template <Operator operation>
Value compares(const Call& call) {
  return operate(operation, call.self, call[0]);
}

Value leaves(const Value& value, const Value& divisor, int remainder) {
  return equal(operate(Operator::remainder, value, divisor), remainder);
}

Value is_same(const Call& call) {
  const Value other = call[0];
  if (call.self.kind() != other.kind() || other.is(Kind::undefined)) return false;
  if (!other.is_number() && !other.is_string()) return call.self.is_same_object(other);
  if (!equal(call.self, other)) return false;
  // Python keeps one object for each small integer; whether other equal values are one object is an accident.
  if (other.is_integer() && other.integer() >= -5 && other.integer() <= 256) return true;
  fail(ErrorKind::unsupported, "'sameas' is not supported for {}. Use '=='.", other.kind_name());
}

constexpr Builtin table[] = {
    {"defined", "", [](const Call& call) -> Value { return !call.self.is(Kind::undefined); }},
    {"undefined", "", is_kind<Kind::undefined>},
    {"none", "", is_kind<Kind::none>},
    {"boolean", "", is_kind<Kind::boolean>},
    {"true", "", [](const Call& call) -> Value { return call.self.is(Kind::boolean) && call.self.truth(); }},
    {"false", "", [](const Call& call) -> Value { return call.self.is(Kind::boolean) && !call.self.truth(); }},
    {"integer", "", is_kind<Kind::integer>},
    {"float", "", is_kind<Kind::real>},
    {"number", "", is_kind<Kind::boolean, Kind::integer, Kind::real>},
    {"string", "", is_kind<Kind::string, Kind::markup>},
    {"escaped", "", is_kind<Kind::markup>},
    {"mapping", "", is_kind<Kind::dict>},
    {"sequence", "",
     is_kind<Kind::undefined, Kind::string, Kind::markup, Kind::list, Kind::tuple, Kind::range, Kind::dict>},
    {"iterable", "", [](const Call& call) -> Value { return call.self.is_iterable() || call.self.is(Kind::loop); }},
    {"callable", "", is_kind<Kind::undefined, Kind::loop, Kind::function>},
    {"lower", "", [](const Call& call) -> Value { return has_case(to_text(call.self), Case::lower); }},
    {"upper", "", [](const Call& call) -> Value { return has_case(to_text(call.self), Case::upper); }},
    {"even", "", [](const Call& call) { return leaves(call.self, 2, 0); }},
    {"odd", "", [](const Call& call) { return leaves(call.self, 2, 1); }},
    {"divisibleby", "num", [](const Call& call) { return leaves(call.self, call[0], 0); }},
    {"sameas", "other", is_same},
    {"in", "seq", compares<Operator::in>},
    {"==", "/other", compares<Operator::equal>},
    {"eq", "/other", compares<Operator::equal>},
    {"equalto", "/other", compares<Operator::equal>},
    {"!=", "/other", compares<Operator::unequal>},
    {"ne", "/other", compares<Operator::unequal>},
    {"<", "/other", compares<Operator::less>},
    {"lt", "/other", compares<Operator::less>},
    {"lessthan", "/other", compares<Operator::less>},
    {"<=", "/other", compares<Operator::less_equal>},
    {"le", "/other", compares<Operator::less_equal>},
    {">", "/other", compares<Operator::greater>},
    {"gt", "/other", compares<Operator::greater>},
    {"greaterthan", "/other", compares<Operator::greater>},
    {">=", "/other", compares<Operator::greater_equal>},
    {"ge", "/other", compares<Operator::greater_equal>},
};

}  // namespace

std::span<const Builtin> tests() { return table; }

}  // namespace treadle::jinja

#include "treadle/base/format.h"
#include "treadle/text/jinja/access.h"
#include "treadle/text/jinja/evaluator.h"
#include "treadle/text/jinja/loop.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

using Type = Expression::Type;

void add_named(Dict& named, const Text& name, const Value& value) {
  if (named.find(name.view()) != nullptr)
    fail(ErrorKind::invalid_data, "the argument '{:.80}' is given twice.", name.view());
  named.add(name, value);
}

Value look_up(const Text& name, const Scope& scope) {
  const Value* value = scope.find(name.view());
  return value != nullptr ? *value : Value::undefined(name);
}

Value positive(const Value& value) { return value.is_integer() ? Value(value.integer()) : Value(value.number()); }

}  // namespace

Value Evaluator::evaluate(const Expression& expression, const Scope& scope) {
  const Descent descent;
  const int outer_line = std::exchange(line_, expression.line);
  Value value = compute(expression, scope);
  line_ = outer_line;
  return value;
}

Value Evaluator::compute(const Expression& expression, const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(*expression.operands[index], scope); };
  switch (expression.type) {
    case Type::constant: return expression.constant;
    case Type::variable: return look_up(expression.name, scope);
    case Type::list: return evaluate_operands(expression, scope);
    case Type::tuple: return {evaluate_operands(expression, scope), Kind::tuple};
    case Type::dict: return compute_dict(expression, scope);
    case Type::attribute: return get_attribute(operand(0), expression.name);
    case Type::slice: return compute_slice(expression, scope);
    case Type::call:
    case Type::filter:
    case Type::test: return compute_call(expression, scope);
    case Type::named:
    case Type::spread:
    case Type::spread_named: return operand(0);
    case Type::negative: return negate(operand(0));
    case Type::positive: return positive(operand(0));
    case Type::logical_not: return !operand(0).truth();
    case Type::comparison: return compute_comparison(expression, scope);
    case Type::concatenation: return compute_concatenation(expression, scope);
    case Type::conditional: return operand(operand(0).truth() ? 1 : 2);
    default: return compute_pair(expression, scope);
  }
}

Value Evaluator::compute_pair(const Expression& expression, const Scope& scope) {
  Value left = evaluate(*expression.operands[0], scope);
  const bool is_logical = expression.type == Type::logical_and || expression.type == Type::logical_or;
  if (is_logical && left.truth() == (expression.type == Type::logical_or)) return left;
  Value right = evaluate(*expression.operands[1], scope);
  if (is_logical) return right;
  return expression.type == Type::item ? get_item(left, right) : operate(expression.operators[0], left, right);
}

Value Evaluator::compute_dict(const Expression& expression, const Scope& scope) {
  const Items operands = evaluate_operands(expression, scope);
  Dict dict;
  for (size_t i = 0; i < operands.size(); i += 2) dict.set(operands[i], operands[i + 1]);
  return dict;
}

Value Evaluator::compute_slice(const Expression& expression, const Scope& scope) {
  const Items operands = evaluate_operands(expression, scope);
  return get_slice(operands[0], operands[1], operands[2], operands[3]);
}

Value Evaluator::compute_call(const Expression& expression, const Scope& scope) {
  const Value first = evaluate(*expression.operands[0], scope);
  const Arguments arguments = evaluate_arguments(expression, scope);
  if (expression.type == Type::call)
    return first.is(Kind::loop) ? first.loop().recurse(arguments) : first.call(arguments);
  if (expression.builtin != nullptr) return (*expression.builtin)(first, arguments);
  return (expression.type == Type::filter ? require_filter : require_test)(expression.name.view())(first, arguments);
}

Value Evaluator::compute_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(*expression.operands[0], scope);
  for (size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(*expression.operands[i + 1], scope);
    if (!operate(expression.operators[i], left, right).truth()) return false;
    left = std::move(right);
  }
  return true;
}

Value Evaluator::compute_concatenation(const Expression& expression, const Scope& scope) {
  Text text = to_text(evaluate(*expression.operands[0], scope));
  for (size_t i = 1; i < expression.operands.size(); ++i)
    text.append(to_text(evaluate(*expression.operands[i], scope)));
  return text;
}

Items Evaluator::evaluate_operands(const Expression& expression, const Scope& scope) {
  Items items;
  for (const Node& operand : expression.operands) items.push(evaluate(*operand, scope));
  return items;
}

Arguments Evaluator::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  for (size_t i = 1; i < call.operands.size(); ++i) {
    const Expression& argument = *call.operands[i];
    Value value = evaluate(argument, scope);
    if (argument.type == Type::named) {
      add_named(arguments.named, argument.name, value);
    } else if (argument.type == Type::spread) {
      for (const Value& item : collect(value)) arguments.positional.push(item);
    } else if (argument.type == Type::spread_named) {
      const Dict& dict = value.dict();
      for (size_t j = 0; j < dict.size(); ++j) add_named(arguments.named, dict.keys()[j].text(), dict.values()[j]);
    } else {
      arguments.positional.push(std::move(value));
    }
  }
  return arguments;
}

}  // namespace treadle::jinja

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/evaluator.h"
#include "treadle/text/jinja/loop.h"
#include "treadle/text/jinja/printing.h"

namespace treadle::jinja {
namespace {

using Type = Statement::Type;

void require_public(const Value& name) {
  if (name.is_string() && name.text().view().starts_with('_')) {
    fail(ErrorKind::invalid_data, "the attribute '{:.80}' of a namespace may not begin with '_'.", name.text().view());
  }
}

std::string_view macro_name(const Statement& definition) {
  return definition.target ? definition.target->name.view() : "caller";
}

/// Binds `caller`, `kwargs` and `varargs`, or refuses the arguments that no parameter took.
void bind_extras(const Statement& definition, const Arguments& arguments, Scope& scope) {
  const std::span parameters(definition.bindings);
  const auto unfilled = parameters.subspan(std::min(arguments.positional.size(), parameters.size()));
  if (definition.takes_caller) scope.set("caller", Value::undefined(Text("caller")));
  Dict kwargs;
  for (size_t i = 0; i < arguments.named.size(); ++i) {
    const Value& key = arguments.named.keys()[i];
    const std::string_view name = key.text().view();
    spend(unfilled.size());
    if (std::ranges::any_of(unfilled, [&](const Binding& binding) { return binding.target->name.view() == name; }))
      continue;
    if (name == "caller" && definition.takes_caller) {
      scope.set("caller", arguments.named.values()[i]);
    } else if (definition.takes_kwargs) {
      kwargs.add(key, arguments.named.values()[i]);
    } else {
      fail(ErrorKind::invalid_data, "the macro '{}' takes no argument '{:.80}'.", macro_name(definition), name);
    }
  }
  Items varargs;
  for (size_t i = parameters.size(); i < arguments.positional.size(); ++i) varargs.push(arguments.positional[i]);
  if (!varargs.empty() && !definition.takes_varargs) {
    fail(ErrorKind::invalid_data, "the macro '{}' takes at most {} arguments.", macro_name(definition),
         parameters.size());
  }
  if (definition.takes_kwargs) scope.set("kwargs", std::move(kwargs));
  if (definition.takes_varargs) scope.set("varargs", {std::move(varargs), Kind::tuple});
}

}  // namespace

Text Evaluator::render(const Block& body, const Dict& variables) {
  Scope globals(nullptr);
  for (const Builtin& function : global_functions()) {
    globals.set(function.name, Value::function([&function](const Arguments& given) { return function({}, given); }));
  }
  globals.set("namespace", Value::function([this](const Arguments& given) { return make_namespace(given); }));
  for (size_t i = 0; i < variables.size(); ++i) globals.set(variables.keys()[i].text().view(), variables.values()[i]);
  Scope scope(&globals);
  Text output;
  enter(body, scope, output);
  return output;
}

Evaluator::Flow Evaluator::enter(const Block& body, Scope& scope, Text& output) {
  for (const Text& name : body.hidden) scope.set(name.view(), Value::undefined(name));
  return run(body, scope, output);
}

Evaluator::Flow Evaluator::run(const Block& block, Scope& scope, Text& output) {
  const Descent descent;
  const int outer_line = line_;
  Flow flow = Flow::onward;
  for (size_t i = 0; i < block.statements.size() && flow == Flow::onward; ++i) {
    line_ = block.statements[i].line;
    flow = run(block.statements[i], scope, output);
  }
  line_ = outer_line;
  return flow;
}

Evaluator::Flow Evaluator::run(const Statement& statement, Scope& scope, Text& output) {
  const auto value = [&] { return evaluate(*statement.expressions[0], scope); };
  switch (statement.type) {
    case Type::print: output.append(to_text(value())); break;
    case Type::branch: return run_branch(statement, scope, output);
    case Type::loop: return run_loop(statement, value(), 0, scope, output);
    case Type::set:
      if (!statement.blocks.empty()) return run_capture(statement, scope, output);
      assign(*statement.target, value(), scope);
      break;
    case Type::filter: return run_capture(statement, scope, output);
    case Type::with:
    case Type::generation: return run_with(statement, scope, output);
    case Type::macro: assign(*statement.target, make_macro(statement, scope), scope); break;
    case Type::call: run_call(statement, scope, output); break;
    case Type::break_loop: return Flow::break_loop;
    case Type::continue_loop: return Flow::continue_loop;
  }
  return Flow::onward;
}

Evaluator::Flow Evaluator::run_branch(const Statement& statement, Scope& scope, Text& output) {
  size_t chosen = 0;
  while (chosen < statement.expressions.size() && !evaluate(*statement.expressions[chosen], scope).truth()) ++chosen;
  return chosen < statement.blocks.size() ? run(statement.blocks[chosen], scope, output) : Flow::onward;
}

Evaluator::Flow Evaluator::run_loop(const Statement& statement, const Value& items, int depth, const Scope& scope,
                                    Text& output) {
  spend(8);
  const bool has_condition = statement.expressions.size() > 1;
  Loop::Source source{.depth = depth};
  source.next = [&, iterator = Iterator(items)]() mutable {
    while (true) {
      std::optional<Value> item = iterator.next();
      if (!item || !has_condition) return item;
      Scope trial(&scope);
      assign(*statement.target, *item, trial);
      if (evaluate(*statement.expressions[1], trial).truth()) return item;
    }
  };
  if (!has_condition && !items.is(Kind::generator)) source.length = items.length();
  if (statement.recursive) {
    source.recurse = [&](const Arguments& arguments) {
      if (arguments.positional.size() != 1) fail(ErrorKind::invalid_data, "a recursive loop takes one argument.");
      Text inner;
      run_loop(statement, arguments.positional[0], depth + 1, scope, inner);
      return inner;
    };
  }
  const auto loop = std::make_shared<Loop>(std::move(source));
  const std::unique_ptr<Loop, decltype([](Loop* open) { open->close(); })> closer(loop.get());

  bool completed_once = false;  // jinja2 runs `else` unless some pass reached the end of the body
  while (const std::optional<Value> item = loop->advance()) {
    Scope pass(&scope);
    pass.set("loop", Value(loop));
    assign(*statement.target, *item, pass);
    const Flow flow = enter(statement.blocks[0], pass, output);
    if (flow == Flow::break_loop) break;
    completed_once = completed_once || flow == Flow::onward;
  }
  if (completed_once || statement.blocks.size() == 1) return Flow::onward;
  Scope otherwise(&scope);
  return enter(statement.blocks[1], otherwise, output);
}

Evaluator::Flow Evaluator::run_capture(const Statement& statement, Scope& scope, Text& output) {
  Scope inner(&scope);
  Text captured;
  if (const Flow flow = enter(statement.blocks[0], inner, captured); flow != Flow::onward) return flow;
  inner.set("", captured);
  const Value value = evaluate(*statement.expressions[0], inner);
  if (statement.target) {
    assign(*statement.target, value, scope);
  } else {
    output.append(value.text());
  }
  return Flow::onward;
}

Evaluator::Flow Evaluator::run_with(const Statement& statement, const Scope& scope, Text& output) {
  Scope inner(&scope);
  for (const Binding& binding : statement.bindings) assign(*binding.target, evaluate(*binding.value, scope), inner);
  return enter(statement.blocks[0], inner, output);
}

void Evaluator::run_call(const Statement& statement, Scope& scope, Text& output) {
  const Expression& call = *statement.expressions[0];
  const Value function = evaluate(*call.operands[0], scope);
  Arguments arguments = evaluate_arguments(call, scope);
  arguments.named.set(Text("caller"), make_macro(statement, scope));
  output.append(function.call(arguments).text());
}

void Evaluator::assign(const Expression& target, const Value& value, Scope& scope) {
  if (target.type == Expression::Type::variable) return scope.set(target.name.view(), value);
  if (target.type == Expression::Type::attribute) {
    require_public(target.name);
    return evaluate(*target.operands[0], scope).members().set(target.name, value);
  }
  const Items parts = collect(value);
  if (parts.size() != target.operands.size()) {
    fail(ErrorKind::invalid_data, "{} values cannot be unpacked into {} names.", parts.size(), target.operands.size());
  }
  for (size_t i = 0; i < parts.size(); ++i) assign(*target.operands[i], parts[i], scope);
}

Value Evaluator::make_macro(const Statement& definition, Scope& scope) {
  return Value::function([this, &definition, handle = scope.handle()](const Arguments& arguments) {
    const std::shared_ptr<const Scope*> outer = handle.lock();
    if (!outer) {
      fail(ErrorKind::unsupported, "the macro '{}' is called after the block that defined it has ended.",
           macro_name(definition));
    }
    Scope inner(*outer);
    bind_parameters(definition, arguments, inner);
    Text output;
    enter(definition.blocks[0], inner, output);
    return output;
  });
}

void Evaluator::bind_parameters(const Statement& definition, const Arguments& arguments, Scope& scope) {
  bind_extras(definition, arguments, scope);
  std::vector<const Binding*> defaulted;  // evaluated last, since a default may name any other parameter
  for (size_t i = 0; i < definition.bindings.size(); ++i) {
    const Binding& parameter = definition.bindings[i];
    const Text& name = parameter.target->name;
    const Value* given = i < arguments.positional.size() ? &arguments.positional[i] : arguments.named.find(name.view());
    scope.set(name.view(), given != nullptr ? *given : Value::undefined(name));
    if (given == nullptr && parameter.value) defaulted.push_back(&parameter);
  }
  for (const Binding* parameter : defaulted) assign(*parameter->target, evaluate(*parameter->value, scope), scope);
}

Value Evaluator::make_namespace(const Arguments& arguments) {
  namespaces_charge_.add(sizeof(Dict));
  Dict& members = namespaces_.emplace_back(make_dict(arguments));
  for (const Value& name : members.keys()) require_public(name);
  return Value::name_space(members);
}

}  // namespace treadle::jinja

#pragma once

#include <deque>

#include "treadle/text/jinja/scope.h"
#include "treadle/text/jinja/syntax.h"

namespace treadle::jinja {

/// Renders one template once, under a `Budget`.
class Evaluator {
 public:
  Text render(const Block& body, const Dict& variables);

  /// The line under evaluation, which after an error is the one at fault; 0 outside the template.
  int line() const { return line_; }

 private:
  enum class Flow { onward, break_loop, continue_loop };

  // statements.cpp
  /// Runs a block as the body of a new scope.
  Flow enter(const Block& body, Scope& scope, Text& output);
  Flow run(const Block& block, Scope& scope, Text& output);
  Flow run(const Statement& statement, Scope& scope, Text& output);
  Flow run_branch(const Statement& statement, Scope& scope, Text& output);
  Flow run_loop(const Statement& statement, const Value& items, int depth, const Scope& scope, Text& output);
  Flow run_capture(const Statement& statement, Scope& scope, Text& output);
  Flow run_with(const Statement& statement, const Scope& scope, Text& output);
  void run_call(const Statement& statement, Scope& scope, Text& output);
  void assign(const Expression& target, const Value& value, Scope& scope);
  Value make_macro(const Statement& definition, Scope& scope);
  void bind_parameters(const Statement& definition, const Arguments& arguments, Scope& scope);
  Value make_namespace(const Arguments& arguments);

  // expressions.cpp
  Value evaluate(const Expression& expression, const Scope& scope);
  Value compute(const Expression& expression, const Scope& scope);
  Value compute_pair(const Expression& expression, const Scope& scope);
  Value compute_dict(const Expression& expression, const Scope& scope);
  Value compute_slice(const Expression& expression, const Scope& scope);
  Value compute_call(const Expression& expression, const Scope& scope);
  Value compute_comparison(const Expression& expression, const Scope& scope);
  Value compute_concatenation(const Expression& expression, const Scope& scope);
  Items evaluate_operands(const Expression& expression, const Scope& scope);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  int line_ = 0;
  std::deque<Dict> namespaces_;  // owned here, so that those which refer to each other are still freed
  Charge namespaces_charge_;
};

}  // namespace treadle::jinja

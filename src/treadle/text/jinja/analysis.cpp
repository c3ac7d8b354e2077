#include "treadle/text/jinja/analysis.h"

#include <set>

#include "treadle/base/format.h"
#include "treadle/text/jinja/lexer.h"

namespace treadle::jinja {
namespace {

using Type = Statement::Type;

/// Analyzes one scope, and then those inside it, since they depend on all the names that it mentions.
class Analyzer {
 public:
  Analyzer(std::string_view name, Analyzer* outer) : name_(name), outer_(outer) {}

  void analyze_scope(Block& body) {
    hidden_ = &body.hidden;
    visit(body, false);
    for (Statement* statement : nested_) {
      for (Block& block : statement->blocks) Analyzer(name_, this).analyze_nested(*statement, block);
    }
  }

 private:
  void analyze_nested(Statement& owner, Block& body) {
    const bool is_loop_body = owner.type == Type::loop && &body == owner.blocks.data();
    const bool is_function = owner.type == Type::macro || owner.type == Type::call || owner.type == Type::generation;
    in_loop_ = is_loop_body || (outer_->in_loop_ && !is_function && !owner.recursive);
    under_loop_ = owner.type == Type::loop || outer_->under_loop_;
    if (is_function) macro_ = &owner;
    if (is_loop_body) {
      store(*owner.target, true);
      if (owner.expressions.size() > 1) read(*owner.expressions[1], false);
    }
    for (const Binding& binding : owner.bindings) store(*binding.target, true);
    for (const Binding& binding : owner.bindings) {
      if (is_function && binding.value) read(*binding.value, false);
    }
    analyze_scope(body);
  }

  void visit(Block& block, bool conditional) {
    for (Statement& statement : block.statements) visit(statement, conditional);
  }

  void visit(Statement& statement, bool conditional) {
    if (statement.type == Type::branch) {
      for (size_t i = 0; i < statement.blocks.size(); ++i) {
        if (i < statement.expressions.size()) read(*statement.expressions[i], true);
        visit(statement.blocks[i], true);
      }
      return;
    }
    if ((statement.type == Type::break_loop || statement.type == Type::continue_loop) && !in_loop_) {
      fail_at(name_, statement.line, "'break' and 'continue' must be inside a loop.");
    }
    if (!statement.expressions.empty()) read(*statement.expressions[0], conditional);
    for (const Binding& binding : statement.bindings) {
      if (statement.type == Type::with) read(*binding.value, false);
    }
    if (statement.type == Type::set || statement.type == Type::macro) store(*statement.target, conditional);
    if (!statement.blocks.empty()) nested_.push_back(&statement);
  }

  void read(const Expression& expression, bool conditional) {
    const std::string_view name = expression.name.view();
    if (expression.type == Expression::Type::variable) read_variable(name);
    const bool is_test = expression.type == Expression::Type::test;
    const bool is_unknown = (is_test || expression.type == Expression::Type::filter) && expression.builtin == nullptr;
    if (is_unknown && !conditional) {
      fail_at(name_, expression.line,
              formatted("the {} '{}' is unknown or not supported.", is_test ? "test" : "filter", name),
              ErrorKind::unsupported);
    }
    for (const Node& operand : expression.operands) {
      read(*operand, conditional || expression.type == Expression::Type::conditional);
    }
  }

  void read_variable(std::string_view name) {
    if (!mentioned_.insert(name).second || (name != "caller" && name != "varargs" && name != "kwargs")) return;
    for (Analyzer* scope = this; scope != nullptr; scope = scope->outer_) {
      if (scope->macro_ == nullptr) continue;
      scope->macro_->takes_caller |= name == "caller";
      scope->macro_->takes_varargs |= name == "varargs";
      scope->macro_->takes_kwargs |= name == "kwargs";
    }
  }

  /// `keeps_outer` says that the name must not be hidden, as when the assignment may not happen.
  void store(const Expression& target, bool keeps_outer) {
    if (target.type == Expression::Type::attribute) return read(target, true);
    for (const Node& part : target.operands) store(*part, keeps_outer);
    if (target.type != Expression::Type::variable) return;
    const std::string_view name = target.name.view();
    if (name == "loop" && under_loop_) fail_at(name_, target.line, "'loop' cannot be assigned to inside a loop.");
    if (!keeps_outer && !is_mentioned(name)) hidden_->push_back(target.name);
    mentioned_.insert(name);
  }

  bool is_mentioned(std::string_view name) const {
    return mentioned_.contains(name) || (outer_ != nullptr && outer_->is_mentioned(name));
  }

  std::string_view name_;
  Analyzer* outer_;
  Statement* macro_ = nullptr;  // whose body this scope is
  bool in_loop_ = false;        // `break` has a loop to leave
  bool under_loop_ = false;     // some enclosing scope is a loop's
  std::set<std::string_view> mentioned_;
  std::vector<Text>* hidden_ = nullptr;
  std::vector<Statement*> nested_;
};

}  // namespace

void analyze(Block& body, std::string_view name) { Analyzer(name, nullptr).analyze_scope(body); }

}  // namespace treadle::jinja

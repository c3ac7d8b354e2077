#include "treadle/text/jinja/parser.h"

#include <algorithm>

#include "treadle/base/format.h"
#include "treadle/text/jinja/analysis.h"
#include "treadle/text/jinja/expression_parser.h"

namespace treadle::jinja {
namespace {

class StatementParser {
 public:
  StatementParser(std::string_view source, std::string_view name) : name_(name), input_(source, name) {}

  /// Reads up to the tag that begins with one of the words, or to the end if there are none.
  Block block(std::initializer_list<std::string_view> ends) {
    const ExpressionParser::Level level(input_);
    Block result;
    while (input_.peek().type != Token::Type::end) {
      const bool is_tag = input_.peek().type == Token::Type::tag_begin;
      if (is_tag) input_.take(Token::Type::tag_begin, "'{%'");
      if (is_tag && std::ranges::any_of(ends, [&](std::string_view end) { return input_.sees(end); })) break;
      Statement& statement = result.statements.emplace_back();
      statement.line = input_.peek().line;
      is_tag ? read_tag(statement) : read_print(statement);
    }
    return result;
  }

 private:
  using Type = Statement::Type;

  void read_print(Statement& statement) {
    statement.type = Type::print;
    if (input_.peek().type == Token::Type::data) {
      statement.expressions.push_back(input_.constant(Text(input_.take(Token::Type::data, "text").text)));
      return;
    }
    input_.take(Token::Type::print_begin, "'{{'");
    statement.expressions.push_back(input_.tuple());
    input_.take(Token::Type::print_end, "'}}'");
  }

  void read_tag(Statement& statement) {
    struct Tag {
      std::string_view name;
      Type type;
      void (StatementParser::*read)(Statement&);
    };
    static constexpr Tag tags[] = {
        {"if", Type::branch, &StatementParser::read_branch},
        {"for", Type::loop, &StatementParser::read_loop},
        {"set", Type::set, &StatementParser::read_set},
        {"filter", Type::filter, &StatementParser::read_filter},
        {"with", Type::with, &StatementParser::read_with},
        {"generation", Type::generation, &StatementParser::read_generation},
        {"macro", Type::macro, &StatementParser::read_macro},
        {"call", Type::call, &StatementParser::read_call},
        {"break", Type::break_loop, nullptr},
        {"continue", Type::continue_loop, nullptr},
    };
    const std::string& name = input_.take(Token::Type::name, "the name of a tag").text;
    const Tag* tag = std::ranges::find(tags, name, &Tag::name);
    if (tag == std::end(tags)) refuse_tag(name);
    statement.type = tag->type;
    if (tag->read != nullptr) (this->*tag->read)(statement);
    input_.take(Token::Type::tag_end, "'%}'");
  }

  [[noreturn]] void refuse_tag(const std::string& name) const {
    if (name.starts_with("end") || name == "else" || name == "elif") {
      input_.refuse(formatted("'{}' does not belong to the innermost open tag.", name));
    }
    input_.refuse(formatted("the tag '{}' is unknown or not supported.", name), ErrorKind::unsupported);
  }

  /// Reads the rest of a tag and the block after it, and returns the word that ended the block.
  std::string_view read_body(Statement& statement, std::initializer_list<std::string_view> ends) {
    input_.accept(":");
    input_.take(Token::Type::tag_end, "'%}'");
    statement.blocks.push_back(block(ends));
    if (input_.peek().type == Token::Type::end) {
      fail_at(name_, statement.line, formatted("this tag has no '{}'.", *ends.begin()));
    }
    return input_.take(Token::Type::name, "the name of a tag").text;
  }

  void read_branch(Statement& statement) {
    std::string_view word = "elif";
    while (word == "elif") {
      statement.expressions.push_back(input_.tuple(&ExpressionParser::disjunction));
      word = read_body(statement, {"endif", "elif", "else"});
    }
    if (word == "else") read_body(statement, {"endif"});
  }

  void read_loop(Statement& statement) {
    statement.target = input_.tuple(&ExpressionParser::target);
    input_.expect("in");
    statement.expressions.push_back(input_.tuple(&ExpressionParser::disjunction));
    if (input_.accept("if")) statement.expressions.push_back(input_.expression());
    statement.recursive = input_.accept("recursive");
    if (read_body(statement, {"endfor", "else"}) == "else") read_body(statement, {"endfor"});
  }

  Node more_filters(Node node) {
    while (input_.accept("|")) node = input_.filter(std::move(node));
    return node;
  }

  void read_set(Statement& statement) {
    statement.target = input_.tuple(&ExpressionParser::set_target);
    const bool has_value = input_.accept("=");
    statement.expressions.push_back(has_value ? input_.tuple() : more_filters(input_.variable("")));
    if (!has_value) read_body(statement, {"endset"});
  }

  void read_filter(Statement& statement) {
    statement.expressions.push_back(more_filters(input_.filter(input_.variable(""))));
    read_body(statement, {"endfilter"});
  }

  void read_with(Statement& statement) {
    while (input_.peek().type != Token::Type::tag_end) {
      if (!statement.bindings.empty()) input_.expect(",");
      Node target = input_.tuple(&ExpressionParser::target);
      input_.expect("=");
      statement.bindings.push_back({std::move(target), input_.expression()});
    }
    read_body(statement, {"endwith"});
  }

  void read_generation(Statement& statement) { read_body(statement, {"endgeneration"}); }

  Node read_name() { return input_.variable(input_.take(Token::Type::name, "a name").text); }

  void read_parameters(Statement& statement) {
    input_.expect("(");
    for (bool had_default = false; !input_.accept(")");) {
      if (!statement.bindings.empty()) input_.expect(",");
      Binding& parameter = statement.bindings.emplace_back(Binding{.target = read_name()});
      if (input_.accept("=")) parameter.value = input_.expression();
      if (had_default && !parameter.value) input_.refuse("a parameter without a default follows one that has one.");
      had_default = parameter.value != nullptr;
    }
  }

  void read_macro(Statement& statement) {
    statement.target = read_name();
    read_parameters(statement);
    read_body(statement, {"endmacro"});
  }

  void read_call(Statement& statement) {
    if (input_.sees("(")) read_parameters(statement);
    statement.expressions.push_back(input_.expression());
    if (statement.expressions[0]->type != Expression::Type::call) input_.refuse("'call' must be followed by a call.");
    read_body(statement, {"endcall"});
  }

  std::string_view name_;
  ExpressionParser input_;
};

}  // namespace

Block parse(std::string_view source, std::string_view name) {
  Block body = StatementParser(source, name).block({});
  analyze(body, name);
  return body;
}

}  // namespace treadle::jinja

#pragma once

#include "treadle/text/jinja/lexer.h"
#include "treadle/text/jinja/syntax.h"

namespace treadle::jinja {

/// Walks over tokens, and reads expressions by recursive descent with the precedence of jinja2.
class ExpressionParser {
 public:
  /// One level of syntax, for as long as this lives.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.depth_; }

   private:
    ExpressionParser& parser_;
  };

  ExpressionParser(std::string_view source, std::string_view name) : name_(name), tokens_(tokenize(source, name)) {}

  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  const Token& take(Token::Type type, std::string_view expected);
  /// These three match a name or a symbol.
  bool sees(std::string_view text, size_t ahead = 0) const;
  bool accept(std::string_view text);
  void expect(std::string_view text);
  [[noreturn]] void refuse(std::string_view message, ErrorKind kind = ErrorKind::invalid_data) const;

  Node expression();
  /// An expression without `if` and `else` at its top.
  Node disjunction();
  /// One element, or a tuple of several that needs no parentheses.
  Node tuple(Node (ExpressionParser::*element)() = &ExpressionParser::expression);
  /// What can be assigned to: a name, or names in parentheses.
  Node target();
  /// The same, or the attribute of a namespace.
  Node set_target();
  Node variable(std::string_view name) const;
  Node constant(Value value) const;
  /// Applies the filter that begins here.
  Node filter(Node input);

 private:
  using Type = Expression::Type;

  Node make(Type type, Node first = nullptr, Node second = nullptr) const;
  void attach(Expression& parent, Node child) const;
  [[noreturn]] void refuse_nesting() const;

  Node conjunction();
  Node negation();
  Node comparison();
  Node arithmetic(std::initializer_list<std::string_view> symbols, Node (ExpressionParser::*operand)());
  Node sum();
  Node concatenation();
  Node product();
  Node power();
  Node filtered();
  Node signed_operand();
  Node postfix(Node node);
  Node primary();
  Node named_primary();
  Node number();
  Node collection(Type type, std::string_view closing);
  Node subscript(Node owner);
  Node test(Node input);
  /// Reads the arguments after an opening parenthesis.
  Node with_arguments(Node node);
  Node argument();

  std::string_view name_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace treadle::jinja

#include "treadle/text/jinja/expression_parser.h"

#include <algorithm>
#include <charconv>

#include "treadle/base/format.h"

namespace treadle::jinja {
namespace {

std::string describe(const Token& token) {
  if (token.type == Token::Type::end) return "the end of the template";
  return token.type == Token::Type::string ? "a string" : formatted("'{:.40}'", token.text);
}

int base_of(std::string_view digits) {
  switch (digits.size() > 2 ? digits[1] | 0x20 : 0) {
    case 'x': return 16;
    case 'o': return 8;
    case 'b': return 2;
    default: return 10;
  }
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (++parser.depth_ > max_nesting) parser.refuse_nesting();
}

const Token& ExpressionParser::take(Token::Type type, std::string_view expected) {
  if (peek().type != type) refuse(formatted("expected {}, but found {}.", expected, describe(peek())));
  return tokens_[at_++];
}

bool ExpressionParser::sees(std::string_view text, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::name || token.type == Token::Type::symbol) && token.text == text;
}

bool ExpressionParser::accept(std::string_view text) {
  if (!sees(text)) return false;
  ++at_;
  return true;
}

void ExpressionParser::expect(std::string_view text) {
  if (!accept(text)) refuse(formatted("expected '{}', but found {}.", text, describe(peek())));
}

void ExpressionParser::refuse(std::string_view message, ErrorKind kind) const {
  fail_at(name_, peek().line, message, kind);
}

void ExpressionParser::refuse_nesting() const {
  refuse(formatted("the template is nested or chained more than {} levels deep.", max_nesting), ErrorKind::limit);
}

Node ExpressionParser::make(Type type, Node first, Node second) const {
  Node node = std::make_unique<Expression>();
  node->type = type;
  node->line = tokens_[at_ - 1].line;
  if (first) attach(*node, std::move(first));
  if (second) attach(*node, std::move(second));
  return node;
}

void ExpressionParser::attach(Expression& parent, Node child) const {
  parent.height = std::max(parent.height, child->height + 1);
  if (parent.height > max_nesting) refuse_nesting();
  parent.operands.push_back(std::move(child));
}

Node ExpressionParser::constant(Value value) const {
  Node node = make(Type::constant);
  node->constant = std::move(value);
  return node;
}

Node ExpressionParser::variable(std::string_view name) const {
  Node node = make(Type::variable);
  node->name = Text(name);
  return node;
}

Node ExpressionParser::tuple(Node (ExpressionParser::*element)()) {
  Node first = (this->*element)();
  if (!sees(",")) return first;
  Node node = make(Type::tuple, std::move(first));
  while (accept(",") && !sees(")") && peek().type != Token::Type::tag_end && peek().type != Token::Type::print_end) {
    attach(*node, (this->*element)());
  }
  return node;
}

Node ExpressionParser::target() {
  const Level level(*this);
  if (accept("(")) {
    Node node = tuple(&ExpressionParser::target);
    expect(")");
    return node;
  }
  Node node = named_primary();
  if (node->type != Type::variable) refuse("a constant cannot be assigned to.");
  return node;
}

Node ExpressionParser::set_target() {
  Node node = target();
  if (node->type != Type::variable || !accept(".")) return node;
  node = make(Type::attribute, std::move(node));
  node->name = Text(take(Token::Type::name, "the name of an attribute").text);
  return node;
}

Node ExpressionParser::expression() {
  const Level level(*this);
  Node node = disjunction();
  while (accept("if")) {
    node = make(Type::conditional, disjunction(), std::move(node));
    attach(*node, accept("else") ? expression() : constant(Value::undefined({})));
  }
  return node;
}

Node ExpressionParser::disjunction() {
  Node node = conjunction();
  while (accept("or")) node = make(Type::logical_or, std::move(node), conjunction());
  return node;
}

Node ExpressionParser::conjunction() {
  Node node = negation();
  while (accept("and")) node = make(Type::logical_and, std::move(node), negation());
  return node;
}

Node ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level(*this);
  return make(Type::logical_not, negation());
}

Node ExpressionParser::comparison() {
  Node node = sum();
  for (bool chained = false;; chained = true) {
    const bool not_in = sees("not") && sees("in", 1);
    const std::optional<Operator> operation = not_in ? Operator::not_in : find_operator(peek().text);
    if (!operation || *operation < Operator::equal || !sees(peek().text)) return node;
    at_ += not_in ? 2 : 1;
    if (!chained) node = make(Type::comparison, std::move(node));
    node->operators.push_back(*operation);
    attach(*node, sum());
  }
}

Node ExpressionParser::arithmetic(std::initializer_list<std::string_view> symbols,
                                  Node (ExpressionParser::*operand)()) {
  Node node = (this->*operand)();
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return sees(symbol); })) {
    const Operator operation = *find_operator(tokens_[at_++].text);
    node = make(Type::arithmetic, std::move(node));
    node->operators.push_back(operation);
    attach(*node, (this->*operand)());
  }
  return node;
}

Node ExpressionParser::sum() { return arithmetic({"+", "-"}, &ExpressionParser::concatenation); }
Node ExpressionParser::product() { return arithmetic({"*", "/", "//", "%"}, &ExpressionParser::power); }
Node ExpressionParser::power() { return arithmetic({"**"}, &ExpressionParser::filtered); }

Node ExpressionParser::concatenation() {
  Node node = product();
  if (!sees("~")) return node;
  node = make(Type::concatenation, std::move(node));
  while (accept("~")) attach(*node, product());
  return node;
}

Node ExpressionParser::filtered() {
  Node node = signed_operand();
  while (true) {
    if (accept("|")) {
      node = filter(std::move(node));
    } else if (accept("is")) {
      node = accept("not") ? make(Type::logical_not, test(std::move(node))) : test(std::move(node));
    } else if (accept("(")) {
      node = with_arguments(make(Type::call, std::move(node)));
    } else {
      return node;
    }
  }
}

Node ExpressionParser::signed_operand() {
  const bool negative = accept("-");
  if (!negative && !accept("+")) return postfix(primary());
  const Level level(*this);
  return make(negative ? Type::negative : Type::positive, signed_operand());
}

Node ExpressionParser::postfix(Node node) {
  while (true) {
    if (accept("[")) {
      node = subscript(std::move(node));
    } else if (accept("(")) {
      node = with_arguments(make(Type::call, std::move(node)));
    } else if (!accept(".")) {
      return node;
    } else if (peek().type == Token::Type::integer) {
      node = make(Type::item, std::move(node), number());
    } else {
      node = make(Type::attribute, std::move(node));
      node->name = Text(take(Token::Type::name, "the name of an attribute").text);
    }
  }
}

Node ExpressionParser::primary() {
  if (peek().type == Token::Type::integer || peek().type == Token::Type::real) return number();
  if (peek().type == Token::Type::string) {
    std::string text;
    while (peek().type == Token::Type::string) text += tokens_[at_++].text;
    return constant(Text(text));
  }
  if (accept("[")) return collection(Type::list, "]");
  if (accept("{")) return collection(Type::dict, "}");
  if (!accept("(")) return named_primary();
  Node node = sees(")") ? make(Type::tuple) : tuple();
  expect(")");
  return node;
}

Node ExpressionParser::named_primary() {
  const std::string& name = take(Token::Type::name, "an expression").text;
  if (name == "true" || name == "True") return constant(true);
  if (name == "false" || name == "False") return constant(false);
  return name == "none" || name == "None" ? constant({}) : variable(name);
}

Node ExpressionParser::number() {
  const std::string& text = peek().text;
  const char* end = text.data() + text.size();
  const bool whole = peek().type == Token::Type::integer;
  const int base = base_of(text);
  int64_t integer = 0;
  double real = 0;
  const std::from_chars_result read = whole ? std::from_chars(text.data() + (base == 10 ? 0 : 2), end, integer, base)
                                            : std::from_chars(text.data(), end, real);
  if (read.ec != std::errc() || read.ptr != end || (base == 10 && text[0] == '0' && integer != 0)) {
    refuse(formatted("the number {} is malformed or does not fit in 64 bits.", describe(peek())));
  }
  ++at_;
  return constant(whole ? Value(integer) : Value(real));
}

Node ExpressionParser::collection(Type type, std::string_view closing) {
  Node node = make(type);
  while (!accept(closing)) {
    attach(*node, expression());
    if (type == Type::dict) {
      expect(":");
      attach(*node, expression());
    }
    if (!sees(closing)) expect(",");
  }
  return node;
}

Node ExpressionParser::subscript(Node owner) {
  Node node = make(Type::item, std::move(owner));
  attach(*node, sees(":") ? constant({}) : tuple());
  if (sees(":")) {
    node->type = Type::slice;
    while (node->operands.size() < 4)
      attach(*node, accept(":") && !sees(":") && !sees("]") ? expression() : constant({}));
  }
  expect("]");
  return node;
}

Node ExpressionParser::filter(Node input) {
  Node node = make(Type::filter, std::move(input));
  node->name = Text(take(Token::Type::name, "the name of a filter").text);
  node->builtin = find_filter(node->name.view());
  return accept("(") ? with_arguments(std::move(node)) : std::move(node);
}

Node ExpressionParser::test(Node input) {
  Node node = make(Type::test, std::move(input));
  node->name = Text(take(Token::Type::name, "the name of a test").text);
  node->builtin = find_builtin(tests(), node->name.view());
  if (accept("(")) return with_arguments(std::move(node));
  if (sees("is")) refuse("tests cannot be chained with 'is'.");
  const bool has_argument =
      (peek().type >= Token::Type::name && peek().type <= Token::Type::real) || sees("[") || sees("{");
  if (has_argument && !sees("else") && !sees("or") && !sees("and")) attach(*node, postfix(primary()));
  return node;
}

Node ExpressionParser::with_arguments(Node node) {
  bool after_named = false;
  while (!accept(")")) {
    Node next = argument();
    const bool named = next->type == Type::named || next->type == Type::spread_named;
    if (after_named && !named && next->type != Type::spread) refuse("an argument without a name follows a named one.");
    after_named = after_named || named;
    attach(*node, std::move(next));
    if (!sees(")")) expect(",");
  }
  return node;
}

Node ExpressionParser::argument() {
  if (accept("*")) return make(Type::spread, expression());
  if (accept("**")) return make(Type::spread_named, expression());
  if (peek().type != Token::Type::name || !sees("=", 1)) return expression();
  Node node = make(Type::named);
  node->name = Text(peek().text);
  at_ += 2;
  attach(*node, expression());
  return node;
}

}  // namespace treadle::jinja

// The parsed form of a template.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "treadle/text/jinja/builtin.h"
#include "treadle/text/jinja/operators.h"

namespace treadle::jinja {

struct Expression;
using Node = std::unique_ptr<Expression>;

struct Expression {
  enum class Type : uint8_t {  // and its operands
    constant,
    variable,       // an empty name stands for the output of the body of a `filter` or a `set`
    list,           // items
    tuple,          // items
    dict,           // key, value, key, value, ...
    attribute,      // owner
    item,           // owner, key
    slice,          // owner, start, stop, step
    call,           // function, arguments
    filter,         // input, arguments
    test,           // input, arguments
    named,          // an argument `name=value`: value
    spread,         // an argument `*values`: values
    spread_named,   // an argument `**values`: values
    negative,       // operand
    positive,       // operand
    logical_not,    // operand
    logical_and,    // left, right
    logical_or,     // left, right
    arithmetic,     // left, right
    comparison,     // one more than there are operators
    concatenation,  // parts
    conditional,    // condition, result, alternative
  };

  Type type;
  int line = 0;
  int height = 1;
  Text name;
  Value constant;
  const Builtin* builtin = nullptr;  // null for an unknown filter or test
  std::vector<Operator> operators;
  std::vector<Node> operands;
};

struct Statement;

struct Block {
  std::vector<Statement> statements;
  /// For the body of a scope: the names that are undefined from its start, because it sets them before it reads them.
  std::vector<Text> hidden;
};

/// A name or a tuple of them, and perhaps a value.
struct Binding {
  Node target;
  Node value;
};

struct Statement {
  enum class Type : uint8_t {  // and its expressions; its blocks
    print,                     // value
    branch,                    // conditions; one for each, and perhaps `else`
    loop,                      // items, perhaps a condition; body, `else`
    set,                       // value; perhaps a body
    filter,                    // value; body
    with,                      // none; body
    generation,                // none; body
    macro,                     // none; body
    call,                      // the call; body
    break_loop,
    continue_loop,
  };

  Type type;
  int line = 0;
  Node target;                    // of a loop, a `set` or a macro
  std::vector<Binding> bindings;  // of a `with`; the parameters of a macro or a call
  std::vector<Node> expressions;
  std::vector<Block> blocks;
  bool recursive = false;
  bool takes_caller = false;
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

}  // namespace treadle::jinja

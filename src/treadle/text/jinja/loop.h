#pragma once

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// The state behind the variable `loop`. It reads ahead only when asked to, because the condition of a loop may
/// depend on what its body has done so far.
class Loop {
 public:
  struct Source {
    Value::Generator next;
    std::optional<size_t> length;  // where it is known without reading
    int depth = 0;                 // of a recursive loop
    Value::Function recurse;
  };

  explicit Loop(Source source) : source_(std::move(source)) {}

  /// Moves to the next item.
  std::optional<Value> advance();
  /// Lets go of all values and of the source, since a template can keep `loop` for longer than they are valid.
  void close();

  std::optional<Value> property(std::string_view name);
  Value cycle(const Items& choices) const;
  bool changed(const Items& values);
  Value recurse(const Arguments& arguments) const;

 private:
  void require_open() const;
  /// Whether there is an item with this index.
  bool reach(size_t index);
  size_t length();

  Charge charge_{sizeof(Loop)};
  Source source_;
  Items read_;
  size_t visited_ = 0;
  std::optional<Value> last_changed_;
};

Value loop_attribute(const Value& loop, const Text& name);

}  // namespace treadle::jinja

#include "treadle/text/jinja/loop.h"

#include "treadle/base/format.h"

namespace treadle::jinja {

std::optional<Value> Loop::advance() {
  if (!reach(visited_)) return std::nullopt;
  return read_[visited_++];
}

void Loop::close() {
  source_ = {};
  read_ = {};
  last_changed_.reset();
}

void Loop::require_open() const {
  if (!source_.next) fail(ErrorKind::unsupported, "'loop' cannot be used after its loop has ended.");
}

bool Loop::reach(size_t index) {
  while (index >= read_.size()) {
    std::optional<Value> item = source_.next();
    if (!item) return false;
    read_.push(std::move(*item));
  }
  return true;
}

size_t Loop::length() {
  if (source_.length) return *source_.length;
  reach(SIZE_MAX);
  return read_.size();
}

std::optional<Value> Loop::property(std::string_view name) {
  require_open();
  if (name == "index") return visited_;
  if (name == "index0") return visited_ - 1;
  if (name == "first") return visited_ == 1;
  if (name == "last") return !reach(visited_);
  if (name == "length") return length();
  if (name == "revindex") return length() - visited_ + 1;
  if (name == "revindex0") return length() - visited_;
  if (name == "depth") return source_.depth + 1;
  if (name == "depth0") return source_.depth;
  if (name == "previtem" && visited_ > 1) return read_[visited_ - 2];
  if (name == "nextitem" && reach(visited_)) return read_[visited_];
  return std::nullopt;
}

Value Loop::cycle(const Items& choices) const {
  if (choices.empty()) fail(ErrorKind::invalid_data, "loop.cycle needs at least one argument.");
  return choices[(visited_ - 1) % choices.size()];
}

bool Loop::changed(const Items& values) {
  require_open();
  Value current(values, Kind::tuple);
  if (last_changed_ && equal(*last_changed_, current)) return false;
  last_changed_ = std::move(current);
  return true;
}

Value Loop::recurse(const Arguments& arguments) const {
  require_open();
  if (!source_.recurse) fail(ErrorKind::invalid_data, "only a loop marked 'recursive' can be called.");
  return source_.recurse(arguments);
}

Value loop_attribute(const Value& loop, const Text& name) {
  if (std::optional<Value> property = loop.loop().property(name.view())) return std::move(*property);
  if (name.view() == "cycle") {
    return Value::function([loop](const Arguments& arguments) { return loop.loop().cycle(arguments.positional); });
  }
  if (name.view() == "changed") {
    return Value::function([loop](const Arguments& arguments) { return loop.loop().changed(arguments.positional); });
  }
  return Value::undefined(name);
}

}  // namespace treadle::jinja

#pragma once

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// The variables of a template, of a macro call, or of one pass through a loop. Scopes live on the stack.
class Scope {
 public:
  explicit Scope(const Scope* outer) : outer_(outer) {}
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Looks outwards from this scope. Null where no scope has the name.
  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      spend(1 + scope->variables_.size() / 4);
      for (const auto& [known, value] : scope->variables_) {
        if (known == name) return &value;
      }
    }
    return nullptr;
  }

  /// The name must outlive the scope.
  void set(std::string_view name, Value value) {
    spend(1 + variables_.size() / 4);
    for (auto& [known, present] : variables_) {
      if (known != name) continue;
      present = std::move(value);
      return;
    }
    variables_.emplace_back(name, std::move(value));
  }

  /// For a macro, which a template can keep for longer than the scope that defined it.
  std::weak_ptr<const Scope*> handle() {
    if (!handle_) handle_ = std::make_shared<const Scope*>(this);
    return handle_;
  }

 private:
  const Scope* outer_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::shared_ptr<const Scope*> handle_;
};

}  // namespace treadle::jinja

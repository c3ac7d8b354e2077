#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "treadle/base/json.h"

namespace treadle {

/// Bounds on a configuration, far above any real model's, which keep products of sizes from overflowing.
inline constexpr int64_t most_layers = 4096;
inline constexpr int64_t most_heads = 4096;
inline constexpr int64_t most_head_width = 4096;
inline constexpr int64_t most_width = int64_t{1} << 24;
inline constexpr int64_t most_positions = INT32_MAX;

/// A model's settings under Hugging Face's names. A null field is absent, and reading an absent field without a
/// fallback is an error. Errors name the file and the field.
class ModelConfig {
 public:
  /// For errors: what the file calls a field, by its path ("rope_parameters.factor"), where that differs.
  using Spellings = std::map<std::string, std::string, std::less<>>;

  ModelConfig(Json fields, std::string source, Spellings spellings = {});

  const Json& fields() const { return fields_; }
  const std::string& source() const { return source_; }
  bool has(std::string_view key) const { return fields_.find(key) != nullptr; }

  /// An integer from 1 to `most`.
  int64_t size(std::string_view key, int64_t most = most_width) const;
  int64_t integer(std::string_view key) const;
  /// Also in the form {"__float__": "Infinity"}.
  double number(std::string_view key) const;
  double number(std::string_view key, double fallback) const { return has(key) ? number(key) : fallback; }
  /// A number above 0 that an f32 can hold.
  double positive(std::string_view key) const;
  double positive(std::string_view key, double fallback) const { return has(key) ? positive(key) : fallback; }
  bool flag(std::string_view key, bool fallback = false) const;
  const std::string& text(std::string_view key) const;
  const Json::Array& list(std::string_view key) const;
  /// A nested object, which is empty where it is absent.
  ModelConfig section(std::string_view key) const;

  /// Refuses a field that would change the arithmetic: one that is present and not equal to `neutral`.
  void refuse_unless(std::string_view key, const Json& neutral = {}) const;
  /// Throws "FILE: FIELD is VALUE, which Treadle does not implement. ADVICE".
  [[noreturn]] void refuse(std::string_view key, std::string_view advice = "") const;
  /// Throws "FILE: FIELD is VALUE, but RULE."
  [[noreturn]] void reject(std::string_view key, std::string_view rule) const;

  /// The most tokens that a sequence will have, which chooses LongRoPE's factors. 0 is not known yet.
  int64_t context() const { return context_; }
  void set_context(int64_t tokens) { context_ = tokens; }

  void set(std::string_view key, Json value) { fields_.set(key, std::move(value)); }
  /// Adds the fields that are not mentioned. One that is null stays so.
  void add_defaults(const Json::Object& defaults);

 private:
  std::string label(std::string_view key) const;
  std::string stated(std::string_view key) const;
  const Json& at(std::string_view key) const;

  Json fields_;
  std::string source_;
  Spellings spellings_;
  std::string path_;  // of a section, with a final dot
  int64_t context_ = 0;
};

}  // namespace treadle

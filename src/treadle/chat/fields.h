#pragma once

#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/base/json.h"

namespace treadle::chat {

/// The members of an object in a request, which must outlive it. Null means absent, and errors give the whole path.
class Fields {
 public:
  using Words = std::initializer_list<std::string_view>;

  explicit Fields(const Json& object, std::string path = "");

  const Json* find(std::string_view key);
  const Json& at(std::string_view key);

  std::optional<bool> flag(std::string_view key);
  std::optional<float> real(std::string_view key);
  std::optional<int64_t> integer(std::string_view key, int64_t least,
                                 int64_t most = std::numeric_limits<int32_t>::max());
  std::optional<std::string> text(std::string_view key);
  const std::string& required_text(std::string_view key);
  /// One of `words`.
  std::optional<std::string> word(std::string_view key, Words words);
  std::string required_word(std::string_view key, Words words);
  std::optional<Fields> object(std::string_view key);
  Fields required_object(std::string_view key);
  /// A list of objects, which is empty where it is absent.
  std::vector<Fields> objects(std::string_view key);

  /// Options that would change the answer and are not implemented. Each is an error unless it is false, 0 or empty.
  void refuse(Words keys);
  /// The same for an option that only `neutral` turns off.
  void refuse_unless(std::string_view key, const Json& neutral);
  /// Throws "PATH `problem`".
  [[noreturn]] void reject(std::string_view key, std::string_view problem) const;

  const Json& json() const { return *object_; }
  std::string path(std::string_view key) const;
  /// The members that nothing has asked for.
  std::vector<std::string> unread() const;

 private:
  const Json* object_;
  std::string path_;
  std::vector<bool> read_;
};

}  // namespace treadle::chat

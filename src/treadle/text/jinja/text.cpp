#include "treadle/text/jinja/text.h"

#include <algorithm>
#include <cstring>

#include "treadle/base/utf8.h"
#include "treadle/text/jinja/budget.h"

namespace treadle::jinja {
namespace {

bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

}  // namespace

struct Text::Buffer {
  explicit Buffer(size_t room)
      : charge(sizeof(Buffer) + 2 * room), data(std::make_unique_for_overwrite<char[]>(2 * room)), capacity(room) {
    spend(4);
  }

  Charge charge;
  std::unique_ptr<char[]> data;  // `capacity` bytes of text, then a mark for each
  size_t capacity;
  size_t used = 0;
};

Text::Text(std::string_view bytes, bool literal) {
  if (bytes.empty()) return;
  buffer_ = std::make_shared<Buffer>(std::min(bytes.size(), text_capacity(bytes.size())));
  bytes_ = {buffer_->data.get(), 0};
  append(bytes, literal);
}

const char* Text::marks() const { return bytes_.data() + buffer_->capacity; }

Text Text::part(size_t begin, size_t end) const {
  Text result;
  if (begin >= std::min(end, size())) return result;
  result.buffer_ = buffer_;
  result.bytes_ = bytes_.substr(begin, end - begin);
  return result;
}

size_t Text::find(std::string_view needle, size_t from) const {
  if (from > size() || needle.size() > size() - from) return npos;
  if (needle.empty()) return from;
  // Unlike string_view::find, memmem is linear on every input.
  const void* found = memmem(bytes_.data() + from, size() - from, needle.data(), needle.size());
  const size_t at = found == nullptr ? npos : static_cast<const char*>(found) - bytes_.data();
  spend_on_bytes(std::min(at, size()) - from + needle.size());
  return at;
}

size_t Text::find_last(std::string_view needle, size_t end) const {
  for (; end >= needle.size(); --end) {
    spend_on_bytes(needle.size());
    if (bytes_.substr(0, end).ends_with(needle)) return end - needle.size();
  }
  return npos;
}

size_t Text::length() const {
  spend_on_bytes(size());
  return size() - std::ranges::count_if(bytes_, continues_character);
}

char32_t Text::code(size_t at) const {
  spend();
  return first_utf8(bytes_.substr(at)).code;
}

size_t Text::next(size_t at) const {
  ++at;
  while (at < size() && continues_character(bytes_[at])) ++at;
  return at;
}

size_t Text::previous(size_t at) const {
  --at;
  while (continues_character(bytes_[at])) --at;
  return at;
}

size_t Text::offset(size_t index) const {
  size_t at = 0;
  for (; index > 0 && at < size(); --index) at = next(at);
  spend_on_bytes(at);
  return at;
}

char* Text::extend(std::string_view bytes) {
  spend_on_bytes(bytes.size());
  const size_t total = size() + bytes.size();
  const size_t capacity = text_capacity(total);
  const bool fits = buffer_ != nullptr && bytes_.data() + size() == buffer_->data.get() + buffer_->used &&
                    bytes.size() <= buffer_->capacity - buffer_->used;
  std::shared_ptr<Buffer> old;  // `bytes` may lie in it
  if (!fits) {
    spend_on_bytes(size());
    auto grown = std::make_shared<Buffer>(capacity);
    if (!empty()) {
      std::memcpy(grown->data.get(), bytes_.data(), size());
      std::memcpy(grown->data.get() + capacity, marks(), size());
    }
    grown->used = size();
    bytes_ = {grown->data.get(), size()};
    old = std::exchange(buffer_, std::move(grown));
  }
  char* end = buffer_->data.get() + buffer_->used;
  std::memcpy(end, bytes.data(), bytes.size());
  buffer_->used += bytes.size();
  bytes_ = {bytes_.data(), total};
  return end + buffer_->capacity;
}

Text& Text::append(const Text& other) {
  const size_t count = other.size();  // `other` may be this very text
  if (count == 0) return *this;
  char* destination = extend(other.bytes_);
  std::memcpy(destination, other.marks(), count);
  return *this;
}

Text& Text::append(std::string_view bytes, bool literal) {
  if (!bytes.empty()) std::memset(extend(bytes), literal ? 1 : 0, bytes.size());
  return *this;
}

Text Text::repeated(size_t count) const {
  if (empty() || count == 0) return {};
  const size_t total = count > npos / size() ? npos : count * size();
  text_capacity(total);
  Text result = *this;
  while (result.size() < total) result.append(result.part(0, total - result.size()));
  return result;
}

Prompt Text::prompt() const {
  Prompt result{.text = std::string(bytes_)};
  if (empty()) return result;
  const std::string_view flags(marks(), size());
  Charge spans;
  for (size_t begin = flags.find('\1'); begin != npos;) {
    const size_t end = std::min(flags.find('\0', begin), size());
    spans.add(2 * sizeof(Prompt::Span));
    result.literal.push_back({begin, end});
    begin = flags.find('\1', end);
  }
  return result;
}

}  // namespace treadle::jinja

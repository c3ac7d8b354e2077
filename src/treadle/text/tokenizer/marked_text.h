#pragma once

#include <string>
#include <string_view>

namespace treadle::tokenization {

/// Text in which each byte knows whether it came from a prompt's literal span, even after normalization.
class MarkedText {
 public:
  std::string_view text() const { return text_; }
  size_t size() const { return text_.size(); }

  bool any_literal(size_t begin, size_t end) const {
    return std::string_view(marks_).substr(begin, end - begin).find(literal_mark) != std::string_view::npos;
  }

  void append(std::string_view text, bool literal) {
    text_ += text;
    marks_.append(text.size(), literal ? literal_mark : '\0');
  }

  void append(const MarkedText& source, size_t begin, size_t end) {
    text_.append(source.text_, begin, end - begin);
    marks_.append(source.marks_, begin, end - begin);
  }

 private:
  static constexpr char literal_mark = 1;

  std::string text_;
  std::string marks_;  // one for each byte
};

}  // namespace treadle::tokenization

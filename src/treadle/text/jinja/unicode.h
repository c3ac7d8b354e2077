// Python's classes of characters and its changes of case.
#pragma once

#include "treadle/text/jinja/text.h"

namespace treadle::jinja {

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_decimal(char32_t code);
/// Throws for fractions, superscripts and their like, which Python divides by a property that we do not have.
bool is_digit(char32_t code);
bool is_alphanumeric(char32_t code);

enum class Case { lower, upper, capitalized, title };

Text change_case(const Text& text, Case target);
/// Whether the text has a cased character, and all of them are lower or upper case as asked.
bool has_case(const Text& text, Case wanted);

}  // namespace treadle::jinja

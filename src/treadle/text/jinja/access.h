// Attributes, items and slices. What is absent is undefined, but looking inside an undefined value is an error.
#pragma once

#include "treadle/text/jinja/value.h"

namespace treadle::jinja {

/// `value.name`: a method before a dictionary's member.
Value get_attribute(const Value& value, const Text& name);
/// `value[key]`: a dictionary's member before a method.
Value get_item(const Value& value, const Value& key);
/// `value[start:stop:step]`, where none stands for a part that was left out.
Value get_slice(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace treadle::jinja

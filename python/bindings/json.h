// Json as Python's dicts, lists and scalars.
#pragma once

#include "bindings.h"
#include "treadle/base/json.h"

namespace treadle::python {

/// Also takes tuples, paths, any mapping, and numbers such as NumPy's. Anything else is a TypeError.
Json to_json(nb::handle value);
nb::object from_json(const Json& value);

}  // namespace treadle::python

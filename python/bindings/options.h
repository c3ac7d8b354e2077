// Keyword arguments, as the package's functions pass them on in a dict.
#pragma once

#include <span>

#include "bindings.h"
#include "treadle/chat/fields.h"
#include "treadle/models/load.h"

namespace treadle::python {

using Dict = nb::typed<nb::dict, nb::str, nb::any>;

Dict dict_from(const Json& object);

/// A TypeError for a keyword that nothing has asked for.
void require_all_read(const chat::Fields& options);
/// The option's value in lower case, which must be one of `names`.
std::optional<std::string> read_choice(chat::Fields& options, std::string_view key, std::span<const std::string> names);
/// A file's or a model's name, where a null character would end it early.
std::optional<std::string> read_name(chat::Fields& options, std::string_view key);
std::string required_name(chat::Fields& options, std::string_view key);

/// Calls `note` and `progress` of a treadle._report.Report, which must outlive the result.
Reporter reporter_of(nb::handle report);
LoadOptions read_load_options(chat::Fields& options, nb::handle report);

}  // namespace treadle::python

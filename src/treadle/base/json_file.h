#pragma once

#include <string_view>

#include "treadle/base/json.h"

namespace treadle {

/// What `Json::read` makes of a file with these bytes. Errors begin with `source`.
Json parse_json_file(std::string_view bytes, std::string_view source);

}  // namespace treadle

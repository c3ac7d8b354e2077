#pragma once

#include <string_view>

#include "treadle/server/http/message.h"

namespace treadle::server {

/// The chat page at "/", or one of its files at "/page/NAME". They are built into the binary.
HttpResponse page_file(std::string_view path);

}  // namespace treadle::server

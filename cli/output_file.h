#pragma once

#include <string>

namespace treadle::cli {

/// Fails now, and not after the work, where a file cannot be written. An empty path asks for no file.
void require_writable(const std::string& path);

}  // namespace treadle::cli

#pragma once

#include <span>
#include <string>

#include "flags.h"

namespace treadle::cli {

/// Fails now, and not after the work, where a file cannot be written. An empty path asks for no file.
void require_writable(const std::string& path);

/// A UsageError where an output would replace an input, or another output.
void require_outputs_apart(std::span<const Argument> arguments);

}  // namespace treadle::cli

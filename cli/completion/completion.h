// What the shells' completion scripts ask of the program, as `treadle __complete WORD...`.
#pragma once

#include <span>
#include <string>

#include "command.h"

namespace treadle::cli {

/// `words` follow the program's name, and the last is being typed. The first line of the result says which paths may
/// stand there: "files", "folders" or "none". Each other line is a whole word, and perhaps a tab and its meaning.
std::string complete(std::span<const CommandEntry> entries, std::vector<std::string> words);

}  // namespace treadle::cli

#pragma once

#include <filesystem>

namespace treadle {

/// The folder of the running program.
std::filesystem::path program_folder();

/// Opens a shared library for the rest of the process's life, and finds a symbol in it. Libraries that are opened
/// later see its symbols, and those of what it links.
void* load_symbol(const std::filesystem::path& library, const char* name);

}  // namespace treadle

// Small jobs on the file system, with errors of our own kind.
#pragma once

#include <filesystem>

namespace treadle {

/// False also where the system does not let this process find out.
bool is_there(const std::filesystem::path& path);

/// The folder that a file lies in: "." for a bare name.
std::filesystem::path folder_of(const std::filesystem::path& file);

/// With those that lead to it, unless it is there.
void make_folder(const std::filesystem::path& folder);

/// Removes what each `AtomicFile` of that name left when its process was killed. Nobody may be writing it.
void remove_leftovers(const std::filesystem::path& file);

}  // namespace treadle

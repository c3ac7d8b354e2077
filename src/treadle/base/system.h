// What this machine, and the container around the process, allow.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace treadle {

/// The value of an environment variable that is set and not empty.
std::optional<std::string> environment(const char* name);

/// The processors that this process may use at once: the smaller of its affinity mask and its cgroup's quota.
/// `root` is where /proc and /sys are found.
int available_processors(const std::filesystem::path& root = "/");

/// Like `available_processors`, but counting each physical core once.
int available_cores(const std::filesystem::path& root = "/");

/// Bytes that this process can still take without swapping or passing its cgroup's limit.
uint64_t available_memory(const std::filesystem::path& root = "/");

/// The most bytes that this process has had resident.
uint64_t peak_resident_memory();

}  // namespace treadle

#include "treadle/base/system.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <vector>

namespace treadle {
namespace {

namespace fs = std::filesystem;

/// The number that follows `label` in a file of words, or the file's first number where the label is empty.
std::optional<int64_t> read_number(const fs::path& path, std::string_view label = {}) {
  std::ifstream file(path);
  for (std::string word; !label.empty() && file >> word && word != label;) {
  }
  int64_t number = 0;
  if (file >> number && number >= 0) return number;
  return std::nullopt;  // also for "max" and -1, which mean no limit
}

/// This process's cgroup and those above it, in both versions of the hierarchy. Each one's limit applies.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / (unified ? "" : controller));
    for (const fs::path& part : fs::path(line.substr(second + 1)).relative_path()) {
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

int processor_quota(const fs::path& root) {
  int64_t processors = std::numeric_limits<int>::max();
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    int64_t quota = read_number(folder / "cpu.cfs_quota_us").value_or(0);
    int64_t period = read_number(folder / "cpu.cfs_period_us").value_or(0);
    if (quota == 0) std::ifstream(folder / "cpu.max") >> quota >> period;
    // Rounded down: a throttled worker stalls all the others.
    if (quota > 0 && period > 0) processors = std::min(processors, std::max<int64_t>(1, quota / period));
  }
  return static_cast<int>(processors);
}

std::vector<int> allowed_processors() {
  constexpr int most = 8192;
  std::vector<cpu_set_t> mask(most / CPU_SETSIZE);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(0, bytes, mask.data()) != 0) return {0};
  std::vector<int> processors;
  for (int processor = 0; processor < most; ++processor) {
    if (CPU_ISSET_S(processor, bytes, mask.data())) processors.push_back(processor);
  }
  return processors;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

int available_processors(const fs::path& root) {
  return std::min(static_cast<int>(allowed_processors().size()), processor_quota(root));
}

int available_cores(const fs::path& root) {
  std::set<int64_t> cores;  // each named by its first processor
  for (const int processor : allowed_processors()) {
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(processor));
    cores.insert(read_number(folder / "topology/thread_siblings_list").value_or(processor));
  }
  return std::min(static_cast<int>(cores.size()), processor_quota(root));
}

uint64_t available_memory(const fs::path& root) {
  const std::optional<int64_t> kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kibibytes ? *kibibytes * 1024 : ::sysconf(_SC_AVPHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // A cgroup's cached file pages give way, so only anonymous memory counts as taken.
    const auto apply = [&](const char* limit_file, std::string_view taken_label) {
      const std::optional<int64_t> limit = read_number(folder / limit_file);
      if (limit) bytes = std::min(bytes, *limit - read_number(folder / "memory.stat", taken_label).value_or(0));
    };
    apply("memory.max", "anon");
    apply("memory.limit_in_bytes", "total_rss");
  }
  return std::max<int64_t>(bytes, 0);
}

uint64_t peak_resident_memory() {
  if (const std::optional<int64_t> kibibytes = read_number("/proc/self/status", "VmHWM:")) return *kibibytes * 1024;
  rusage usage{};  // second best: it includes the parent's peak before exec
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024;
}

}  // namespace treadle

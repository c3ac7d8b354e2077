#include "treadle/backends/webgpu/runtime/api.h"

#include <filesystem>

#include "treadle/base/format.h"
#include "treadle/base/shared_library.h"
#include "treadle/base/system.h"

namespace treadle::webgpu {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t major_version = 27;  // its structures change from one to the next

/// Under the prefix that the user names; or else beside the program, where ./dev puts it, or where the system looks.
fs::path library_path() {
  const fs::path file = "libwgpu_native.so";
  if (const auto prefix = environment("TREADLE_WEBGPU_PREFIX")) return *prefix / ("lib" / file);
  const fs::path cache = environment("XDG_CACHE_HOME").value_or(environment("HOME").value_or("") + "/.cache");
  for (const fs::path& folder : {program_folder(), cache / "treadle/webgpu/lib"}) {
    if (std::error_code ignored; fs::exists(folder / file, ignored)) return folder / file;
  }
  return file;
}

Api load() {
  const fs::path path = library_path();
  const auto find = [&](const char* name) {
    try {
      return load_symbol(path, name);
    } catch (const Error& error) {
      fail(ErrorKind::not_found,
           "wgpu-native {} is missing. {} Run ./dev build, or set TREADLE_WEBGPU_PREFIX to a folder that has it in lib",
           major_version, error.what());
    }
  };
  Api functions;
#define TREADLE_WEBGPU_LOAD(name) functions.name = reinterpret_cast<decltype(Api::name)>(find("wgpu" #name));
  TREADLE_WEBGPU_FUNCTIONS(TREADLE_WEBGPU_LOAD)
#undef TREADLE_WEBGPU_LOAD
  // Some packagers build it without a version.
  if (const uint32_t major = functions.GetVersion() >> 24; major != 0 && major != major_version) {
    fail(ErrorKind::unsupported, "{} is wgpu-native {}, and Treadle needs {}", path.string(), major, major_version);
  }
  return functions;
}

}  // namespace

const Api& api() {
  static const Api functions = load();
  return functions;
}

}  // namespace treadle::webgpu

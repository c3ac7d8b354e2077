#include "treadle/base/shared_library.h"

#include <dlfcn.h>

#include "treadle/base/format.h"

namespace treadle {

std::filesystem::path program_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

void* load_symbol(const std::filesystem::path& library, const char* name) {
  void* handle = ::dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
  void* symbol = handle == nullptr ? nullptr : ::dlsym(handle, name);
  if (symbol == nullptr) fail(ErrorKind::not_found, "Cannot load {}.", ::dlerror());
  return symbol;
}

}  // namespace treadle

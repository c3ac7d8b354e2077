#pragma once

#include <memory>

#include "treadle/base/file.h"
#include "treadle/core/storage.h"

namespace treadle {

/// Zeroed host memory, aligned to 64 bytes. A large buffer becomes resident only where it is used.
std::shared_ptr<HostBuffer> allocate_host_buffer(size_t size);
/// The same, for a buffer that fills slowly: no first write has to wait for a whole huge page.
std::shared_ptr<HostBuffer> allocate_on_small_pages(size_t size);

/// A whole file as a buffer that cannot be written.
std::shared_ptr<HostBuffer> map_host_buffer(const std::filesystem::path& path);

}  // namespace treadle

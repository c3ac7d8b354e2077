// AddressSanitizer knows where the heap's blocks end, but not where mapped memory does. In other builds this does
// nothing.
#pragma once

#include <cstddef>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#endif

namespace treadle {

/// Makes any use of the rest of the page in which `end` lies a finding. Undo it before the page is unmapped.
inline void poison_after([[maybe_unused]] const std::byte* end, [[maybe_unused]] bool poisoned) {
#ifdef ASAN_POISON_MEMORY_REGION
  (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(end, -reinterpret_cast<size_t>(end) % 4096);
#endif
}

}  // namespace treadle

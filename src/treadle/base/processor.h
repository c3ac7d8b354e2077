// What the operating system says about the processor.
#pragma once

#include <cstdint>

namespace treadle {

/// Asks for this process to be allowed AMX's tile registers. Without that, the first tile instruction is a fault.
bool request_tile_registers();

bool has_arm_dot_product();

/// The size of a core's second-level cache, or a common one where the system does not say.
int64_t second_cache_bytes();

}  // namespace treadle

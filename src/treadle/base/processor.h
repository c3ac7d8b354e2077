// Processor features that only the operating system can vouch for.
#pragma once

namespace treadle {

/// Asks for this process to be allowed AMX's tile registers. Without that, the first tile instruction is a fault.
bool request_tile_registers();

bool has_arm_dot_product();

}  // namespace treadle

#pragma once

#include <array>
#include <cstdint>

namespace treadle::cpu {

using PhiloxBlock = std::array<uint32_t, 4>;

/// Philox4x32-10 of a counter.
PhiloxBlock philox_block(PhiloxBlock x, std::array<uint32_t, 2> key);

}  // namespace treadle::cpu

#pragma once

#include <string_view>

#include "treadle/backends/cpu/routines.h"

namespace treadle::cpu {

/// The routines of the named set, or for an empty name of the best that the machine has.
const Routines& choose_routines(std::string_view name);

}  // namespace treadle::cpu

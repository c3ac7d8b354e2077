#pragma once

#include <memory>

#include "treadle/engine/speculation/drafter.h"

namespace treadle {

/// Finds the longest end of a request's tokens earlier among them, and drafts what followed there.
std::unique_ptr<Drafter> make_lookup_drafter();

}  // namespace treadle

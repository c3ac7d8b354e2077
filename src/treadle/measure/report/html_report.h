#pragma once

#include <string>

#include "treadle/measure/profile.h"

namespace treadle {

/// A whole page, with each phase's roofline and table. It has no script and loads nothing.
std::string html_report(const Profile& profile);

}  // namespace treadle

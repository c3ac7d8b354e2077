#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace treadle::webgpu {

using Constants = std::vector<std::pair<std::string, int64_t>>;

/// The text of shaders/NAME.wgsl, with these lines obeyed, where a COUNT is a number or a constant:
///
///   #include NAME                      another file, unless it is there already
///   #if COUNT ... [#else ...] #end     the first part unless it is 0
///   #for X COUNT ... #end              once for each number from 0, which stands in place of $X
///
/// Loops over registers are unrolled this way, since wgpu adds a counter to each loop that keeps drivers from doing it.
std::string shader_source(std::string_view name, const Constants& constants);

}  // namespace treadle::webgpu

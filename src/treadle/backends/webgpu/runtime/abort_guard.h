// wgpu-native reports a device that is lost within a submission or a wait by calling `abort`, and in no other way.
#pragma once

#include <functional>

namespace treadle::webgpu {

/// False if `call` aborted. It is then left by a jump, so it must own nothing. The first use takes over SIGABRT, and
/// passes on every such signal that comes from elsewhere.
bool survives(const std::function<void()>& call) noexcept;

}  // namespace treadle::webgpu

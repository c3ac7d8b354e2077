// A program's steps fall into segments: runs on one backend, and the transfers between them.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Has each segment's backend fuse it.
void fuse_segments(std::vector<Step>& steps, std::span<const Tensor> kept);

/// Replays the segments in turn. The steps must outlive the result.
std::unique_ptr<Executable> compile_segments(std::span<const Step> steps);

}  // namespace treadle

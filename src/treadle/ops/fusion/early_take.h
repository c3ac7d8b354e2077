#pragma once

#include <span>
#include <vector>

#include "treadle/core/backend.h"

namespace treadle {

/// Where a `take` keeps only some rows of what the steps just before it compute row by row, takes the rows of their
/// inputs instead. So the end of a model's last layer runs only for the tokens whose logits are wanted. The results
/// stay the same on a backend whose arithmetic for a row does not depend on the other rows.
void take_rows_early(std::vector<Step>& steps, std::span<const Tensor> kept, Backend& backend);

}  // namespace treadle

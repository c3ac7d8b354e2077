// How much the model's loss would rise if one tensor had one format.
#pragma once

#include "treadle/compress/allocation.h"
#include "treadle/compress/lazy_model.h"
#include "treadle/compress/samples.h"

namespace treadle::compress {

/// Adds to each option's loss its rounding error, weighted by the Fisher information of the packs and less what error
/// feedback would make up for, and that of its rounded inputs. A tensor that is in none of the model's products keeps a
/// loss of 0.
void measure_sensitivity(const LazyModel& model, const Packs& packs, Choices& choices, ThreadPool& pool,
                         const Reporter& reporter);

/// Without text: each tensor's error relative to its weights, times what its role usually costs.
void guess_sensitivity(const SourceTensors& tensors, Choices& choices, ThreadPool& pool, const Reporter& reporter);

}  // namespace treadle::compress

// The formats of a GGUF file's tensors, and their values in those formats.
#pragma once

#include <span>

#include "treadle/models/saving/gguf_plan.h"
#include "treadle/quant/mix.h"

namespace treadle {

/// Gives each matrix the format that a mix has for it, and notes each that gets another. `substitute` is for a
/// container that lacks some of GGUF's formats.
void choose_formats(SourceTensors& tensors, const Checkpoint& checkpoint, quant::Mix mix, const Reporter& reporter,
                    DType (*substitute)(const quant::FormatChoice&) = nullptr);
/// The keys by which other programs name the file's format.
void state_format(GgufMetadata& metadata, quant::Mix mix);

/// `first` is the index of these values in the tensor.
void require_finite(const std::string& tensor, std::span<const float> values, int64_t first);

/// For any container's writer. A tensor that keeps its format keeps its bytes. The arguments must outlive the result.
std::vector<OutgoingTensor> encoded_tensors(const SourceTensors& tensors, ThreadPool& pool, const Reporter& reporter);
/// Returns the size of the file, which the caller commits.
int64_t write_encoded(AtomicFile& file, const GgufPlan& plan, ThreadPool& pool, const Reporter& reporter);

}  // namespace treadle

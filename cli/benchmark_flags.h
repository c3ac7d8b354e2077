#pragma once

#include "model_flags.h"
#include "treadle/measure/benchmark.h"

namespace treadle::cli {

/// The workload, as `bench` and `profile` take it.
void declare_benchmark_flags(Flags& flags, BenchmarkOptions& options);

/// Loads the model with room for the workload, and gives the workload the model's tracing.
LoadedModel load_for_benchmark(ModelFlags& model, BenchmarkOptions& options);

}  // namespace treadle::cli

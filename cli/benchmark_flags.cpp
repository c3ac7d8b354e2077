#include "benchmark_flags.h"

#include "treadle/base/format.h"

namespace treadle::cli {

void declare_benchmark_flags(Flags& flags, BenchmarkOptions& options) {
  flags.integer("--prompt-tokens", options.prompt_tokens, {}, "The prompt's length; 0 skips it (default: 512)");
  flags.integer("--decode-tokens", options.decode_tokens, {}, "Tokens to decode; 0 skips them (default: 128)");
  flags.integer("--depth", options.depth, {}, "Tokens already cached when either part starts (default: 0)");
  flags.integer("--sequences", options.sequences, {1, 4096}, "Sequences at once; speeds are summed (default: 1)");
  flags.integer("--repeat", options.repeat, {1, 10000}, "Timed runs, after one warm-up (default: 5)");
}

LoadedModel load_for_benchmark(ModelFlags& model, BenchmarkOptions& options) {
  if (options.prompt_tokens == 0 && options.decode_tokens == 0) {
    throw UsageError("--prompt-tokens and --decode-tokens are both 0, which leaves nothing to time.");
  }
  options.trace = model.tracing.trace();
  if (model.context > 0) return model.load();
  model.context = benchmark_context(options);
  try {
    return model.load();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::limit) throw;
    fail(error.kind(), "{} Here the context is --depth plus the larger of --prompt-tokens and --decode-tokens.",
         error.what());
  }
}

}  // namespace treadle::cli

#pragma once

#include <span>

#include "treadle/core/program.h"
#include "treadle/engine/execution/sampling_work.h"
#include "treadle/engine/execution/step_inputs.h"
#include "treadle/ops/inference/sample.h"

namespace treadle {

/// Which parts of the chain a step needs, and their sizes. 0 leaves a part out.
struct SamplingShape {
  int64_t rows = 0;
  int64_t entries = 0;  // room in each row for a sampler's entries
  int64_t mask_words = 0;
  int64_t verifications = 0;
  int64_t longest_draft = 0;  // of those
  bool draws = false;
  bool keeps_probabilities = false;

  static SamplingShape of(const SamplingWork& work);
  bool operator==(const SamplingShape&) const = default;
};

/// The tensors that sampling shares with other programs.
struct SamplingLinks {
  Tensor logits;               // f32 [rows, tokens that can be sampled]
  Tensor counters;             // i32 [rows, 4]
  Tensor recent_tokens;        // i32 [any], or undefined: receives the first tokens, for the next forward pass
  Tensor draft_probabilities;  // f32 [any, the target's tokens]: a draft model fills it, and its target reads it
};

/// The captured chain from logits to tokens, with its inputs.
class SamplingProgram {
 public:
  SamplingProgram(const SamplingLinks& links, const SamplingShape& shape, Arena& arena);

  /// Sets the inputs of the next run.
  void load(const SamplingWork& work);
  /// From the values of the program's output, a token for each row, or `non_finite_row`. The rows of a verified draft
  /// repeat its accepted tokens, and then give the one that follows.
  static std::vector<TokenId> tokens_of(std::span<const std::byte> output, const SamplingWork& work);

  const SamplingShape& shape() const { return shape_; }
  Program& program() { return program_; }

 private:
  using Floats = StepInputs::Field<float>;
  using Integers = StepInputs::Field<int32_t>;

  Program capture(const SamplingLinks& links, Arena& arena);
  Tensor choose(const SamplingLinks& links) const;
  Tensor adjust(Tensor logits) const;
  Tensor verify(const Tensor& tokens, const Tensor& probabilities, const SamplingLinks& links) const;
  void stage_settings(int64_t index, const SamplingWork::Row& row);
  void stage_entries(int64_t index, const SamplingWork::Row& row);
  void stage_verification(int64_t index, const SamplingWork::Verification& verification);

  SamplingShape shape_;
  StepInputs inputs_;
  Floats temperature_ = inputs_.add<float>({shape_.rows});
  Integers top_k_ = inputs_.add<int32_t>({shape_.rows});
  Floats top_p_ = inputs_.add<float>({shape_.rows});
  Floats min_p_ = inputs_.add<float>({shape_.rows});
  Integers keys_ = inputs_.add<int32_t>({shape_.rows, 2});
  Integers probability_rows_ = inputs_.add<int32_t>({shape_.rows});

  Integers ids_ = inputs_.add<int32_t>({shape_.rows, shape_.entries});
  Floats biases_ = inputs_.add<float>({shape_.rows, shape_.entries});
  Integers prompt_counts_ = inputs_.add<int32_t>({shape_.rows, shape_.entries});
  Integers output_counts_ = inputs_.add<int32_t>({shape_.rows, shape_.entries});
  Floats penalties_ = inputs_.add<float>({shape_.rows, 3});
  Integers masks_ = inputs_.add<int32_t>({shape_.rows, shape_.mask_words});

  Integers drafts_ = inputs_.add<int32_t>({shape_.verifications, shape_.longest_draft});
  Integers draft_lengths_ = inputs_.add<int32_t>({shape_.verifications});
  Integers draft_rows_ = inputs_.add<int32_t>({shape_.verifications, shape_.longest_draft});
  Integers target_rows_ = inputs_.add<int32_t>({shape_.verifications, shape_.longest_draft + 1});
  Integers first_rows_ = inputs_.add<int32_t>({shape_.verifications});

  Program program_;
};

}  // namespace treadle

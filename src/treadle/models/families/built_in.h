#pragma once

#include <vector>

#include "treadle/models/architecture.h"

namespace treadle::families {

Architecture bert();
Architecture deepseek_v2();
Architecture deepseek_v3();
Architecture gemma2();
Architecture gemma3();
Architecture gemma4();
Architecture gemma4_unified();
Architecture gpt2();
Architecture gpt_oss();
Architecture granite();
Architecture granite_hybrid();
Architecture granite_moe();
Architecture lfm2();
Architecture lfm2_moe();
Architecture llama();
Architecture mamba2();
Architecture ministral();
Architecture mistral();
Architecture mixtral();
Architecture olmo2();
Architecture phi3();
Architecture qwen2();
Architecture qwen3();
Architecture qwen3_moe();
Architecture qwen3_5();
Architecture qwen3_5_moe();
Architecture roberta();
Architecture smollm3();
Architecture xlm_roberta();

/// What the registry starts with.
inline std::vector<Architecture> built_in() {
  return {
      gpt2(),    llama(),          ministral(),   mistral(),        phi3(),
      qwen2(),   qwen3(),          smollm3(),     olmo2(),                          // dense
      gemma2(),  gemma3(),         gemma4(),      gemma4_unified(),                 // Gemma
      mixtral(), qwen3_moe(),      gpt_oss(),     deepseek_v2(),    deepseek_v3(),  // experts
      granite(), granite_hybrid(), granite_moe(),                                   // Granite
      lfm2(),    lfm2_moe(),       mamba2(),      qwen3_5(),        qwen3_5_moe(),  // recurrent
      bert(),    roberta(),        xlm_roberta(),                                   // encoders
  };
}

}  // namespace treadle::families

// The families that Treadle writes to GGUF from a Hugging Face checkpoint.
#pragma once

#include <string>
#include <vector>

#include "treadle/models/saving/gguf_export.h"

namespace treadle::families {

GgufExport bert_export(const std::string& family);
GgufExport deepseek_export(const std::string& family);
GgufExport gemma2_export();
GgufExport gemma3_export();
GgufExport gemma4_export(const std::string& family);
GgufExport gpt2_export();
GgufExport gpt_oss_export();
GgufExport granite_export(const std::string& family);
GgufExport lfm2_export(const std::string& family);
GgufExport llama_export();
GgufExport mamba2_export();
GgufExport mistral_export(const std::string& family);
GgufExport mixtral_export();
GgufExport phi3_export();
GgufExport qwen2_export();
GgufExport qwen3_export();
GgufExport qwen3_5_export(const std::string& family);
GgufExport qwen3_moe_export();
GgufExport smollm3_export();

inline std::vector<GgufExport> gguf_exports() {
  return {bert_export("bert"),
          bert_export("roberta"),
          bert_export("xlm-roberta"),
          deepseek_export("deepseek_v2"),
          deepseek_export("deepseek_v3"),
          gemma2_export(),
          gemma3_export(),
          gemma4_export("gemma4_text"),
          gemma4_export("gemma4_unified_text"),
          gpt2_export(),
          gpt_oss_export(),
          granite_export("granite"),
          granite_export("granitemoe"),
          granite_export("granitemoehybrid"),
          lfm2_export("lfm2"),
          lfm2_export("lfm2_moe"),
          llama_export(),
          mamba2_export(),
          mistral_export("ministral"),
          mistral_export("mistral"),
          mixtral_export(),
          phi3_export(),
          qwen2_export(),
          qwen3_export(),
          qwen3_5_export("qwen3_5_moe_text"),
          qwen3_5_export("qwen3_5_text"),
          qwen3_moe_export(),
          smollm3_export()};
}

}  // namespace treadle::families

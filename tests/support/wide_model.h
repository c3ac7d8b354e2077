// A Llama with random weights whose rows are whole blocks of 256, which those of the fixtures are not.
#pragma once

#include <random>

#include "support/files.h"
#include "treadle/base/json.h"
#include "treadle/devices/devices.h"
#include "treadle/io/safetensors_writer.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {

struct WideModel {
  int64_t vocabulary = 96;
  int64_t hidden = 256;
  int64_t intermediate = 256;
  int64_t layers = 1;
  int64_t heads = 4;
  int64_t kv_heads = 4;
  int64_t context = 64;
  DType dtype = DType::f32;

  void write(const TemporaryFolder& folder) const {
    const Json config = Json::Object{{"model_type", "llama"},           {"vocab_size", vocabulary},
                                     {"hidden_size", hidden},           {"intermediate_size", intermediate},
                                     {"num_hidden_layers", layers},     {"num_attention_heads", heads},
                                     {"num_key_value_heads", kv_heads}, {"max_position_embeddings", context},
                                     {"tie_word_embeddings", true}};
    folder.write("config.json", config.dump());
    const auto cpu = open_device({.device = "cpu"}).backend;
    std::mt19937 engine(1);
    std::vector<OutgoingTensor> tensors;
    const auto add = [&](const std::string& name, const Shape& shape, float mean) {
      std::vector<float> values(element_count(shape));
      for (float& value : values) value = mean + static_cast<float>(engine()) / 0x1p32F * 0.1F - 0.05F;
      tensors.push_back(
          OutgoingTensor::of("model." + name + ".weight", cast(Tensor::from(values, shape, *cpu), dtype)));
    };
    add("embed_tokens", {vocabulary, hidden}, 0);
    add("norm", {hidden}, 1);
    for (int64_t index = 0; index < layers; ++index) {
      const std::string layer = "layers." + std::to_string(index) + ".";
      for (const char* name : {"input_layernorm", "post_attention_layernorm"}) add(layer + name, {hidden}, 1);
      for (const std::string name : {"q", "k", "v", "o"}) {
        const int64_t rows = name == "k" || name == "v" ? hidden / heads * kv_heads : hidden;
        add(layer + "self_attn." + name + "_proj", {rows, hidden}, 0);
      }
      for (const char* name : {"mlp.gate_proj", "mlp.up_proj"}) add(layer + name, {intermediate, hidden}, 0);
      add(layer + "mlp.down_proj", {hidden, intermediate}, 0);
    }
    write_safetensors(folder.path() / "model.safetensors", tensors);
  }
};

}  // namespace treadle::testing

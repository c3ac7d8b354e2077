#include <gtest/gtest.h>

#include "models/model_folder.h"
#include "support/errors.h"
#include "support/forward.h"
#include "treadle/base/file.h"

namespace treadle::testing {
namespace {

using Ids = std::vector<TokenId>;

std::string render(const TextConfig& text) {
  const Json variables = Json::parse(R"({"messages": [{"role": "user", "content": "Hi"}]})", "variables");
  return text.chat_template.value().render(variables).text;
}

std::vector<float> values_of(const SamplingDefaults& sampling) {
  return {sampling.temperature, static_cast<float>(sampling.top_k), sampling.top_p, sampling.min_p,
          sampling.repetition_penalty};
}

TEST(TextConfig, ComesWithAChatModel) {
  ModelFolder folder("chat");
  const LoadedModel loaded = folder.load();
  EXPECT_EQ(folder.notes, "");
  EXPECT_EQ(loaded.model->vocabulary(), 320);
  EXPECT_EQ(loaded.text->tokenizer.value().size(), 300);
  EXPECT_EQ(render(*loaded.text), "<|im_start|>user\nHi<|im_end|>\n");
  EXPECT_EQ(loaded.text->stop_tokens, (Ids{0, 2}));
  EXPECT_EQ(values_of(loaded.text->sampling), (std::vector<float>{0.7f, 20, 0.9f, 0, 1}));
}

TEST(TextConfig, ComesFromAGgufsMetadata) {
  const TextConfig text = load_text_config(fixture("models/gguf/chat-vocabulary.gguf"));
  EXPECT_EQ(text.tokenizer.value().size(), 300);
  EXPECT_EQ(render(text), "<|im_start|>user\nHi<|im_end|>\n");
  EXPECT_EQ(text.stop_tokens, (Ids{0, 2, 298, 299}));  // <|endoftext|> by its spelling, then EOS, EOT and EOM
  EXPECT_EQ(values_of(text.sampling), (std::vector<float>{0.5f, 50, 0.75f, 0, 1.25f}));
}

TEST(TextConfig, MayBeEmpty) {
  for (const char* path : {"models/qwen2", "models/gguf/qwen2.gguf"}) {
    const TextConfig text = load_text_config(fixture(path));
    EXPECT_FALSE(text.tokenizer || text.chat_template) << path;
    EXPECT_EQ(text.stop_tokens, Ids{});
    EXPECT_EQ(values_of(text.sampling), values_of({}));
  }
}

TEST(TextConfig, StopsOnTheUnionOfEveryFilesTokens) {
  ModelFolder folder("chat");
  folder.edit(R"({"eos_token_id": [7, 5, -1]})").edit(R"({"eos_token_id": 9})", "generation_config.json");
  EXPECT_EQ(load_text_config(folder.path).stop_tokens, (Ids{2, 5, 7, 9}));
  folder.edit(R"({"eos_token_id": ["</s>"]})");
  EXPECT_ERROR(load_text_config(folder.path), "config.json", "eos_token_id", "integer");
}

TEST(TextConfig, FindsTheTemplateWhereverItIs) {
  ModelFolder folder("chat");
  folder.edit(R"({"bos_token": {"content": "<|im_start|>"}, "chat_template": [
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "{{ bos_token }}listed"}]})",
              "tokenizer_config.json");
  EXPECT_EQ(render(load_text_config(folder.path)), "<|im_start|>listed");
  folder.edit(R"({"chat_template": "{{ pad_token }}json"})", "chat_template.json");
  folder.edit(R"({"pad_token": "<|endoftext|>"})", "special_tokens_map.json");
  EXPECT_EQ(render(load_text_config(folder.path)), "<|endoftext|>json");
  folder.folder.write("chat_template.jinja", "\xEF\xBB\xBFjinja\r\n{{ eos_token }}");
  EXPECT_EQ(render(load_text_config(folder.path)), "jinja\n<|im_end|>");
}

TEST(TextConfig, KeepsABrokenTemplatesErrorUntilItIsUsed) {
  ModelFolder folder("chat");
  folder.folder.write("chat_template.jinja", "{% for %}");
  const LoadedModel loaded = folder.load();
  EXPECT_ERROR(render(*loaded.text), "chat_template.jinja");
}

TEST(TextConfig, SamplesOnlyWhereTheCheckpointAsks) {
  const auto sampling = [](std::string_view generation_config) {
    const TemporaryFolder folder;
    folder.write("generation_config.json", generation_config);
    return values_of(load_text_config(folder.path()).sampling);
  };
  EXPECT_EQ(sampling(R"({"temperature": 0.6, "top_k": 5, "repetition_penalty": 1.5})"),
            (std::vector<float>{0, 0, 1, 0, 1.5f}));
  EXPECT_EQ(sampling(R"({"do_sample": true})"), (std::vector<float>{1, 50, 1, 0, 1}));
  EXPECT_EQ(sampling(R"({"do_sample": true, "top_k": 0, "min_p": 0.25})"), (std::vector<float>{1, 0, 1, 0.25f, 1}));
  EXPECT_ERROR(sampling(R"({"do_sample": true, "top_p": 7})"), "generation_config.json", "top_p is 7");
}

TEST(TextConfig, NotesASamplingSettingThatItIgnores) {
  ModelFolder folder("chat");
  folder.edit(R"({"num_beams": 4})", "generation_config.json").load();
  EXPECT_NE(folder.notes.find("num_beams"), std::string::npos) << folder.notes;
}

TEST(TextConfig, NamesTheFileOfAnUnknownTokenizer) {
  ModelFolder folder("chat");
  folder.edit(R"({"pre_tokenizer": {"type": "Novel"}})", "tokenizer.json");
  EXPECT_ERROR(folder.load(), folder.path + "/tokenizer.json", "Novel");
}

TEST(TextConfig, MayHaveMoreTokensThanTheModel) {
  for (const char* name : {"llama", "qwen2"}) {
    ModelFolder folder(name);
    folder.folder.write("tokenizer.json", read_file(fixture("models/chat/tokenizer.json")));
    const LoadedModel loaded = folder.load();
    EXPECT_NE(folder.notes.find("300 tokens, but the model has only 96"), std::string::npos) << folder.notes;
    EXPECT_ERROR(logits_of(loaded, Ids{5, 299}), "299");
  }
}

}  // namespace
}  // namespace treadle::testing

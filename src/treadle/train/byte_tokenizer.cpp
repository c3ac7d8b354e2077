#include "treadle/train/byte_tokenizer.h"

#include "treadle/base/file.h"
#include "treadle/base/folders.h"
#include "treadle/base/json.h"
#include "treadle/text/tokenizer/byte_spelling.h"

namespace treadle::train {

void write_byte_tokenizer(const std::filesystem::path& folder, int64_t vocabulary) {
  using Object = Json::Object;
  constexpr std::string_view end = "<|endoftext|>";
  Object bytes;
  for (int byte = 0; byte < 256; ++byte) {
    bytes.emplace_back(tokenization::to_byte_alphabet(std::string(1, static_cast<char>(byte))), byte);
  }
  Json config = Object{{"tokenizer_class", "PreTrainedTokenizerFast"}};
  Json::Array added;
  if (vocabulary > 256) {
    config.set("eos_token", end);
    added.emplace_back(Object{{"id", 256},
                              {"content", end},
                              {"single_word", false},
                              {"lstrip", false},
                              {"rstrip", false},
                              {"normalized", false},
                              {"special", true}});
  }
  const Json spelling =
      Object{{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", true}};
  const Json tokenizer = Object{{"version", "1.0"},
                                {"added_tokens", added},
                                {"pre_tokenizer", spelling},
                                {"decoder", spelling},
                                {"model", Object{{"type", "BPE"}, {"vocab", bytes}, {"merges", Json::Array{}}}}};
  make_folder(folder);
  write_file(folder / "tokenizer.json", tokenizer.dump(true));
  write_file(folder / "tokenizer_config.json", config.dump(true));
  // Otherwise transformers stops on the family's usual id, which is now some byte.
  if (vocabulary > 256) write_file(folder / "generation_config.json", Json(Object{{"eos_token_id", 256}}).dump(true));
}

}  // namespace treadle::train

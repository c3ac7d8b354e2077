#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/files.h"
#include "treadle/text/tokenizer.h"

namespace treadle::testing {

using Ids = std::vector<TokenId>;

/// A file that tests/fixtures/tokenizers/make.py wrote.
inline const Json& tokenizer_fixture(const std::string& name) {
  static std::map<std::string, Json> files;
  Json& file = files[name];
  if (file.is_null()) file = Json::read(fixture("tokenizers/" + name + ".json"));
  return file;
}

inline Tokenizer family_tokenizer(const std::string& name) {
  return Tokenizer::from_json(tokenizer_fixture(name).at("tokenizer"), {});
}

inline Ids plain_ids(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special = false});
}

}  // namespace treadle::testing

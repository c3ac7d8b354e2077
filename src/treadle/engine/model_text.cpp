#include "treadle/engine/model_text.h"

#include "treadle/base/format.h"

namespace treadle {

const Tokenizer& tokenizer_of(const LoadedModel& model) {
  if (!model.text->tokenizer) {
    fail(ErrorKind::unsupported, "{} has no tokenizer, so it takes token ids but no text.", model.name);
  }
  return *model.text->tokenizer;
}

const EncoderConfig& encoder_of(const LoadedModel& model) {
  if (!model.text->encoder) fail_as_generator(model.name);
  return *model.text->encoder;
}

void require_generator(const LoadedModel& model) {
  if (!model.model->generates()) {
    fail(ErrorKind::unsupported, "{} is an encoder, which generates no text. It embeds or scores texts.", model.name);
  }
}

void fail_as_generator(const std::string& name) {
  fail(ErrorKind::unsupported,
       "{} generates text and is no encoder. Name one, such as sentence-transformers/all-MiniLM-L6-v2.", name);
}

}  // namespace treadle

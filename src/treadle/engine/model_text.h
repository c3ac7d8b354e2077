// What a request needs of its model. Each is an error where the model lacks it.
#pragma once

#include "treadle/nn/model.h"
#include "treadle/text/text_config.h"

namespace treadle {

const Tokenizer& tokenizer_of(const LoadedModel& model);
const EncoderConfig& encoder_of(const LoadedModel& model);
void require_generator(const LoadedModel& model);

}  // namespace treadle

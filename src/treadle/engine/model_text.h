// What a request needs of its model. Each is an error where the model lacks it.
#pragma once

#include "treadle/nn/model.h"
#include "treadle/text/text_config.h"

namespace treadle {

const Tokenizer& tokenizer_of(const LoadedModel& model);
const EncoderConfig& encoder_of(const LoadedModel& model);
void require_generator(const LoadedModel& model);
/// The error of `encoder_of`, for a model that need not be loaded.
[[noreturn]] void fail_as_generator(const std::string& name);

}  // namespace treadle

#include "treadle/engine/result_json.h"

#include "treadle/nn/model.h"

namespace treadle {
namespace {

double per_second(int64_t tokens, double duration_ms) {
  return tokens > 0 && duration_ms > 0 ? 1000.0 * static_cast<double>(tokens) / duration_ms : 0;
}

}  // namespace

double prompt_speed(const Result& result) {
  return per_second(std::ssize(result.prompt_tokens) - result.cached_tokens, result.prompt_ms);
}

double decode_speed(const Result& result) { return per_second(std::ssize(result.tokens) - 1, result.decode_ms); }

Json result_json(const Result& result, const LoadedModel& model) {
  return Json::Object{
      {"text", result.text},
      {"prompt_tokens", Json::array_of(result.prompt_tokens)},
      {"tokens", Json::array_of(result.tokens)},
      {"finish_reason", name(result.finish_reason.value())},
      {"cached_tokens", result.cached_tokens},
      {"seed", result.seed},
      {"device", model.backend->description()},
      {"prompt_tokens_per_s", prompt_speed(result)},
      {"decode_tokens_per_s", decode_speed(result)},
      {"draft", Json::Object{{"proposed", result.draft.proposed}, {"accepted", result.draft.accepted}}}};
}

}  // namespace treadle

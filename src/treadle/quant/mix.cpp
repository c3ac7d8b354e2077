#include "treadle/quant/mix.h"

#include <algorithm>
#include <cctype>

namespace treadle::quant {
namespace {

constexpr Mix named_mixes[] = {
    {DType::q8_0},
    {DType::q6_k},
    {DType::q5_k, Extra::medium},
    {DType::q5_k, Extra::small},
    {DType::q5_1, Extra::head},
    {DType::q5_0, Extra::head},
    {DType::q4_k, Extra::medium},
    {DType::q4_k, Extra::small},
    {DType::q4_1, Extra::head},
    {DType::q4_0, Extra::head},
};

/// The first and the last eighth of the layers, and every third one between them.
bool is_favoured(const MatrixPlace& place) {
  const int64_t eighth = place.layers / 8;
  return place.layer < eighth || place.layer >= 7 * place.layers / 8 || (place.layer - eighth) % 3 == 2;
}

DType wanted_format(Mix mix, const MatrixPlace& place) {
  if (mix.extra == Extra::none || place.role == Role::other) return mix.usual;
  if (place.role == Role::head || (mix.extra == Extra::medium && is_favoured(place))) return DType::q6_k;
  const int64_t first_layers = place.role == Role::value ? 4 : place.layers / 8;
  return mix.extra == Extra::small && place.layer < first_layers ? DType::q5_k : mix.usual;
}

DType with_short_blocks(DType dtype) {
  if (dtype == DType::q4_k) return DType::q5_0;
  return dtype == DType::q5_k ? DType::q5_1 : DType::q8_0;
}

}  // namespace

std::vector<std::string> mix_names() {
  std::vector<std::string> names;
  for (const Mix mix : named_mixes) names.push_back(mix_name(mix));
  return names;
}

std::optional<Mix> find_mix(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const Mix mix : named_mixes) {
    if (std::ranges::equal(name, mix_name(mix), {}, lower)) return mix;
  }
  return std::nullopt;
}

std::string mix_name(Mix mix) {
  const char* suffix = mix.extra == Extra::medium ? "_m" : mix.extra == Extra::small ? "_s" : "";
  return std::string(name(mix.usual)) + suffix;
}

FormatChoice choose_format(Mix mix, const MatrixPlace& place) {
  const DType wanted = wanted_format(mix, place);
  if (place.width % block_values(wanted) == 0) return {wanted, wanted};
  const DType shorter = with_short_blocks(wanted);
  return {place.width % block_values(shorter) == 0 ? shorter : DType::f16, wanted};
}

}  // namespace treadle::quant

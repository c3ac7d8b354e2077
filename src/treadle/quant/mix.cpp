#include "treadle/quant/mix.h"

#include <algorithm>

#include "treadle/base/strings.h"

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
    {DType::iq4_nl, Extra::some},
    {DType::iq4_xs, Extra::some},
    {DType::q3_k, Extra::large},
    {DType::q3_k, Extra::medium},
    {DType::q3_k, Extra::small},
    {DType::q2_k, Extra::some},
};

/// The first and the last eighth of the layers, and every third one between them.
bool is_favoured(const MatrixPlace& place) {
  const int64_t eighth = place.layers / 8;
  return place.layer < eighth || place.layer >= 7 * place.layers / 8 || (place.layer - eighth) % 3 == 2;
}

/// For a value, down or output projection.
DType three_bit_format(Extra extra, const MatrixPlace& place) {
  if (extra == Extra::large) return DType::q5_k;
  if (extra != Extra::medium) return DType::q3_k;
  const int64_t first_layers = place.role == Role::value ? 2 : place.role == Role::down ? place.layers / 16 : 0;
  return place.layer < first_layers ? DType::q5_k : DType::q4_k;
}

/// Likewise, with Extra::some.
DType favoured_format(DType usual, const MatrixPlace& place) {
  const bool is_small_value = place.role == Role::value && place.heads_for_kv_head >= 4;  // whose bits cost little
  if (usual == DType::q2_k) return is_small_value ? DType::q4_k : DType::q3_k;
  return is_small_value || (place.role == Role::down && place.layer < place.layers / 8) ? DType::q5_k : usual;
}

DType wanted_format(Mix mix, const MatrixPlace& place) {
  if (mix.extra == Extra::none || place.role == Role::other) return mix.usual;
  if (place.role == Role::head) return DType::q6_k;
  if (mix.extra == Extra::some) return favoured_format(mix.usual, place);
  if (mix.usual == DType::q3_k) return three_bit_format(mix.extra, place);
  if (place.role == Role::output) return mix.usual;
  if (mix.extra == Extra::medium && is_favoured(place)) return DType::q6_k;
  const int64_t first_layers = place.role == Role::value ? 4 : place.layers / 8;
  return mix.extra == Extra::small && place.layer < first_layers ? DType::q5_k : mix.usual;
}

DType with_short_blocks(DType dtype) {
  if (dtype == DType::q2_k || dtype == DType::q3_k) return DType::q4_0;
  if (dtype == DType::iq4_xs) return DType::iq4_nl;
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
  for (const Mix mix : named_mixes) {
    if (lower_case(name) == mix_name(mix)) return mix;
  }
  return std::nullopt;
}

std::string mix_name(Mix mix) {
  const std::string usual(name(mix.usual));
  if (mix.extra == Extra::large) return usual + "_l";
  return usual + (mix.extra == Extra::medium ? "_m" : mix.extra == Extra::small ? "_s" : "");
}

FormatChoice choose_format(Mix mix, const MatrixPlace& place) {
  const DType wanted = wanted_format(mix, place);
  if (place.width % block_values(wanted) == 0) return {wanted, wanted};
  const DType shorter = with_short_blocks(wanted);
  return {place.width % block_values(shorter) == 0 ? shorter : DType::f16, wanted};
}

}  // namespace treadle::quant

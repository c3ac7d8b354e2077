// Named mixes such as q4_k_m: which format each matrix of a model gets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "treadle/quant/dtype.h"

namespace treadle::quant {

/// Which matrices get more bits than the usual format has.
enum class Extra : uint8_t {
  none,
  head,
  small,   // the head, and the first layers' value and down projections
  medium,  // the head, and half of the layers' value and down projections; with q3_k, all and attention's output
  large,   // the head, and the value, down and output projections
  some,    // the head, and what the mixes q2_k, iq4_nl and iq4_xs favour
};

struct Mix {
  /// A format alone is a mix that gives it to every matrix.
  constexpr Mix(DType usual, Extra extra = Extra::none) : usual(usual), extra(extra) {}
  bool operator==(const Mix&) const = default;

  DType usual;
  Extra extra;
};

/// "q4_k_m", "q8_0", ...: the mixes that GGUF files are named after.
std::vector<std::string> mix_names();
/// One of those, in any letter case. As in those files, the head of "q4_0", "q4_1", "q5_0" and "q5_1" is q6_k.
std::optional<Mix> find_mix(std::string_view name);
std::string mix_name(Mix mix);

enum class Role : uint8_t {
  other,
  head,    // also an embedding that the head shares
  value,   // attention's value projection, or a fused matrix that holds it
  down,    // the last projection of an MLP or of experts
  output,  // attention's last projection
};

struct MatrixPlace {
  Role role = Role::other;
  int64_t layer = 0;
  int64_t layers = 1;
  int64_t width = 0;  // of a row
  int64_t heads_for_kv_head = 1;
};

struct FormatChoice {
  DType dtype;
  DType wanted;  // what rows of whole blocks would get

  bool is_fallback() const { return dtype != wanted; }
};

/// Rows that are no multiple of 256 get a format with blocks of 32 and no fewer bits, and those that are no multiple of
/// 32 get f16.
FormatChoice choose_format(Mix mix, const MatrixPlace& place);

}  // namespace treadle::quant

// The points that the IQ formats round several values to at once.
#pragma once

#include <cstdint>

namespace treadle::quant {

/// An entry holds the rank of each value's magnitude. Its nibbles are those of values 0, 2, 1 and 3, so that
/// `(entry | entry << 12) & 0x0F0F0F0F` has a byte for each in order. With eight values a rank has two bits, and value
/// i + 4 lies above value i.
template <int count>
struct alignas(64) Codebook {
  uint16_t entries[count + 1];  // one more, since a gather reads 32 bits
};

extern const Codebook<2048> iq1_codebook;
extern const Codebook<256> iq2_xxs_codebook;
extern const Codebook<512> iq2_xs_codebook;
extern const Codebook<1024> iq2_s_codebook;
extern const Codebook<256> iq3_xxs_codebook;
extern const Codebook<512> iq3_s_codebook;

}  // namespace treadle::quant

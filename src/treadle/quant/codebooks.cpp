#include "treadle/quant/codebooks.h"

#include "treadle/quant/codebook_points.h"

namespace treadle::quant {

const Codebook<2048> iq1_codebook = iq1_points;
const Codebook<256> iq2_xxs_codebook = iq2_xxs_points;
const Codebook<512> iq2_xs_codebook = iq2_xs_points;
const Codebook<1024> iq2_s_codebook = iq2_s_points;
const Codebook<256> iq3_xxs_codebook = iq3_xxs_points;
const Codebook<512> iq3_s_codebook = iq3_s_points;

}  // namespace treadle::quant

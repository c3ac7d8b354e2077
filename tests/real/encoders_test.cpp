// Trained encoders against sentence-transformers. The first run downloads 180 MB into the Hugging Face cache.
#include "support/encoders.h"

#include <gtest/gtest.h>

namespace treadle::testing {
namespace {

TEST(RealEncoder, MiniLmEmbedsAsSentenceTransformersDoes) {
  Engine encoder(load_model("sentence-transformers/all-MiniLM-L6-v2"));
  EXPECT_EQ(encoder.model().context, 256);
  // A distance of 0.01 between unit vectors is a cosine of 0.99995.
  EXPECT_LT(worst_row_error(encoder.embed(encoder_sentences()).vectors, "minilm"), 0.01);
}

TEST(RealEncoder, TheMiniLmCrossEncoderGivesItsScores) {
  Engine encoder(load_model("cross-encoder/ms-marco-MiniLM-L6-v2"));
  const Ranking ranking = rank_sentences(encoder);
  EXPECT_LT(worst_row_error({ranking.scores}, "minilm_ranker"), 0.002);
  EXPECT_EQ(ranking.order[0], 0U);
}

}  // namespace
}  // namespace treadle::testing

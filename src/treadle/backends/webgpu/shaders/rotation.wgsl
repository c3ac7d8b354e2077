// RoPE for value `i` of a head. One past the p.pairs pairs stays as it is, and is its own partner.
#include functions

fn is_second(i: u32) -> bool { return select(i >= p.pairs, i % 2u == 1u, p.interleaved != 0u); }

fn partner_of(i: u32) -> u32 {
  let partner = select(select(i + p.pairs, i - p.pairs, is_second(i)), i ^ 1u, p.interleaved != 0u);
  return select(i, partner, i < 2u * p.pairs);
}

fn frequency_of(i: u32) -> f32 {
  let pair = select(min(i, partner_of(i)), i / 2u, p.interleaved != 0u);
  return frequencies[p.frequencies_at + select(0u, pair, i < 2u * p.pairs)];
}

fn rotated(i: u32, own: f32, partner: f32, angle: f32) -> f32 {
  let turn = p.scale * cosine_and_sine(angle);
  return select(own, own * turn.x + select(-partner, partner, is_second(i)) * turn.y, i < 2u * p.pairs);
}

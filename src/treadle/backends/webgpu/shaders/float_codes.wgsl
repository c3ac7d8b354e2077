// The codes of fp8 and nf4, which stand for floats. The kernel passes nf4's levels.

// Bit 7 is the sign, then come four bits of exponent and three of fraction.
fn from_e4m3(codes: vec4u) -> vec4f {
  let magnitudes = codes & vec4u(127u);
  let normal = bitcast<vec4f>((magnitudes << vec4u(20u)) + (120u << 23u));
  let sizes = select(normal, vec4f(magnitudes) / 512.0, magnitudes < vec4u(8u));
  return select(sizes, -sizes, codes != magnitudes);
}

fn nf4_level(code: u32) -> f32 {
  let upper = (code & 4u) != 0u;
  let first = select(vec4f(p.nf0, p.nf1, p.nf2, p.nf3), vec4f(p.nf4, p.nf5, p.nf6, p.nf7), upper);
  let second = select(vec4f(p.nf8, p.nf9, p.nf10, p.nf11), vec4f(p.nf12, p.nf13, p.nf14, p.nf15), upper);
  let four = select(first, second, code >= 8u);
  let two = select(four.xy, four.zw, (code & 2u) != 0u);
  return select(two.x, two.y, (code & 1u) != 0u);
}

fn floats_of_codes(word: u32, is_fp8: bool) -> vec4f {
  let codes = vec4u(signed_bytes(word)) & vec4u(255u);
  if is_fp8 { return from_e4m3(codes); }
  return vec4f(nf4_level(codes.x), nf4_level(codes.y), nf4_level(codes.z), nf4_level(codes.w));
}

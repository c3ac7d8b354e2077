// The parts of a block format's descriptor that `describe_format` passes.

fn level_of(code: u32) -> u32 {
  let words = select(vec2u(p.levels0, p.levels1), vec2u(p.levels2, p.levels3), code >= 8u);
  return (select(words.x, words.y, (code & 4u) != 0u) >> (code % 4u * 8u)) & 255u;
}

fn scale_factor_of(bits: u32, is_exponent: bool) -> f32 {
  if is_exponent { return float_of(select((bits - 1u) << 23u, 0x200000u << (bits & 1u), bits < 2u)); }
  return p.unit * unpack2x16float(bits).x;
}

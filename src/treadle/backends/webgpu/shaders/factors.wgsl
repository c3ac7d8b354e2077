// The parts of a block format's descriptor that `describe_format` passes.

fn level_of(levels: vec4u, code: u32) -> u32 {
  let words = select(levels.xy, levels.zw, code >= 8u);
  return (select(words.x, words.y, (code & 4u) != 0u) >> (code % 4u * 8u)) & 255u;
}

fn scale_factor_of(bits: u32, is_exponent: bool, unit: f32) -> f32 {
  if is_exponent { return float_of(select((bits - 1u) << 23u, 0x200000u << (bits & 1u), bits < 2u)); }
  return unit * unpack2x16float(bits).x;
}

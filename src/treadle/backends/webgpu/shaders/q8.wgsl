// Rounding to 8 bits under one scale, as q8_0 does.
#include bits

// As bits, so that a NaN wins.
fn greatest_magnitude(values: vec4f) -> u32 {
  let bits = bitcast<vec4u>(values) & vec4u(0x7fffffffu);
  return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

fn scale_for(greatest: u32) -> f32 { return float_of(greatest) / 127.0; }

fn codes_under(scale: f32, values: vec4f) -> u32 {
  let scaled = values * select(0.0, 1.0 / scale, scale > 1e-37);
  return packed_bytes(vec4i(scaled + sign(scaled) * 0.49999997));
}

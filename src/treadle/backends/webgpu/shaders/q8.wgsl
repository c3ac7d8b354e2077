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

// For a product's input, where a tie may go either way: the sum's low byte is the rounded value.
fn quick_codes(greatest: u32, values: vec4f) -> u32 {
  let inverse = select(0.0, 127.0 / float_of(greatest), float_of(greatest) > 1e-35);
  let bits = bitcast<vec4u>(fma(values, vec4f(inverse), vec4f(12582912.0)));
  return ((bits.x & 255u) | ((bits.y & 255u) << 8u)) | (((bits.z & 255u) | (bits.w << 8u)) << 16u);
}

#if SUBGROUPS
fn dot16(a: vec4u, b: vec4u) -> i32 {
  return dot4I8Packed(a.x, b.x) + dot4I8Packed(a.y, b.y) + dot4I8Packed(a.z, b.z) + dot4I8Packed(a.w, b.w);
}
#end

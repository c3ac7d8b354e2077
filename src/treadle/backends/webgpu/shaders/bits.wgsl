// Values narrower than a word, and floats as integers.

fn mask_of(bytes: u32) -> u32 { return 0xffffffffu >> (32u - 8u * bytes); }

// The 1, 2 or 4 bytes at byte address `at`, given the word that holds them.
fn part_of(word: u32, at: u32, bytes: u32) -> u32 { return (word >> (at % 4u * 8u)) & mask_of(bytes); }

fn signed_bytes(word: u32) -> vec4i { return (vec4i(i32(word)) << vec4u(24u, 16u, 8u, 0u)) >> vec4u(24u); }

fn packed_bytes(values: vec4i) -> u32 {
  return dot(vec4u(values) & vec4u(255u), vec4u(1u, 0x100u, 0x10000u, 0x1000000u));
}

// Drops the low `count` bits, rounding to nearest and ties to even.
fn shift_rounded(bits: u32, count: u32) -> u32 {
  return (bits + (1u << (count - 1u)) - 1u + ((bits >> count) & 1u)) >> count;
}

// pack2x16float may round either way.
fn f16_bits(x: f32) -> u32 {
  let magnitude = magnitude_bits(x);
  let exponent = magnitude >> 23u;
  let subnormal = shift_rounded((magnitude & 0x7fffffu) | 0x800000u, clamp(126u - exponent, 14u, 26u));
  let normal = min(shift_rounded(magnitude - (112u << 23u), 13u), 0x7c00u);
  let bits = select(select(normal, subnormal, exponent < 113u), 0x7e00u, is_nan(x));
  return bits | ((bitcast<u32>(x) >> 16u) & 0x8000u);
}

fn f16_quad(x: vec4f) -> vec2u {
  return vec2u(f16_bits(x.x), f16_bits(x.z)) | (vec2u(f16_bits(x.y), f16_bits(x.w)) << vec2u(16u));
}

fn bf16_bits(x: f32) -> u32 { return select(shift_rounded(bitcast<u32>(x), 16u), 0x7fc0u, is_nan(x)); }

// A key that compares as the float ranks: the two zeros are equal, and NaN is above every number.
fn ordered(bits: u32) -> u32 {
  let magnitude = bits & 0x7fffffffu;
  return select(select(0x80000000u + magnitude, 0x80000000u - magnitude, bits != magnitude), 0xffffffffu,
                magnitude > INFINITY_BITS);
}

fn ordered_as(is_integer: bool, bits: u32) -> u32 { return select(ordered(bits), bits ^ 0x80000000u, is_integer); }

// The high word of a 64-bit product.
fn multiply_high(a: u32, b: u32) -> u32 {
  let low = (a & 0xffffu) * (b & 0xffffu);
  let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
  let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
  return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

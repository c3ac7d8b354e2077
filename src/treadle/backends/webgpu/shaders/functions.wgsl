// Functions within about an ulp. WGSL's own may be off by far more, its sine by 2^-11, and are free to ignore NaN.
#include bits

const LN2_HIGH = 0.693359375f;  // few bits, so that its multiples are exact
const LN2_LOW = -2.12194440e-4f;

// exp(x) - 1, up to a magnitude of 0.7.
fn small_expm1(x: f32) -> f32 {
  let tail = 1.0 / 720.0 + x * (1.0 / 5040.0 + x * (1.0 / 40320.0 + x * (1.0 / 362880.0)));
  return x + x * x * (0.5 + x * (1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x * tail))));
}

fn power_of_two(exponent: i32) -> f32 { return float_of(u32(exponent + 127) << 23u); }

fn exact_exp(x: f32) -> f32 {
  let bounded = clamp(x, -104.0, 89.0);
  let whole = round(bounded * 1.44269504);
  // `min` changes nothing, but keeps a compiler from joining the two products.
  let rest = 1.0 + small_expm1(min(bounded - whole * LN2_HIGH, 1.0) - whole * LN2_LOW);
  let half = i32(whole) / 2;
  let scaled = float_of(bitcast<u32>(rest) + (u32(half) << 23u));
  return select(scaled * power_of_two(i32(whole) - half), x, is_nan(x));
}

fn exact_log(x: f32) -> f32 {
  // x is a power of two times a number from the root of 1/2 to that of 2.
  let exponent = (bitcast<i32>(x) - 0x3f3504f3) >> 23u;
  let near_one = float_of(bitcast<u32>(x) - (u32(exponent) << 23u));
  let ratio = (near_one - 1.0) / (near_one + 1.0);
  let square = ratio * ratio;
  let tail = square * (1.0 / 3.0 + square * (0.2 + square * (1.0 / 7.0 + square * (1.0 / 9.0))));
  let result = fma(f32(exponent), LN2_HIGH, fma(f32(exponent), LN2_LOW, 2.0 * (ratio + ratio * tail)));
  if magnitude_bits(x) < 0x800000u { return -float_of(INFINITY_BITS); }  // GPUs take subnormal numbers for 0
  return select(select(x, result, is_finite(x)), float_of(NAN_BITS), bitcast<i32>(x) < 0);
}

fn with_sign_of(x: f32, magnitude: f32) -> f32 {
  return select(float_of(bitcast<u32>(magnitude) | (bitcast<u32>(x) & 0x80000000u)), x, is_nan(x));
}

fn exact_tanh(x: f32) -> f32 {
  let twice = min(2.0 * abs(x), 40.0);
  let grown = select(exact_exp(twice) - 1.0, small_expm1(twice), twice < 0.7);
  return with_sign_of(x, select(grown / (grown + 2.0), 1.0, twice > 19.0));
}

// Its series below 1, and above that formula 7.1.26 of Abramowitz and Stegun.
fn exact_erf(x: f32) -> f32 {
  let size = min(abs(x), 6.0);
  let s = size * size;
  let tail = 1.0 / 9360.0 - s * (1.0 / 75600.0 - s * (1.0 / 685440.0 - s * (1.0 / 6894720.0 - s / 76204800.0)));
  let series = 1.0 - s * (1.0 / 3.0 - s * (0.1 - s * (1.0 / 42.0 - s * (1.0 / 216.0 - s * (1.0 / 1320.0 - s * tail)))));
  let t = 1.0 / (1.0 + 0.3275911 * size);
  let fitted = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return with_sign_of(x, select(1.0 - fitted * exact_exp(-s), 1.12837917 * size * series, size < 1.0));
}

// Word 1 is the first of 1 / (2 pi) after the point. An array would lie in memory.
fn turn_word(index: u32) -> u32 {
  let four = select(vec4u(0u, 0x28be60dbu, 0x9391054au, 0x7f09d5f4u), vec4u(0x7d4d3770u, 0x36d8a566u, 0x4f10e410u, 0u),
                    index >= 4u);
  let two = select(four.xy, four.zw, (index & 2u) != 0u);
  return select(two.x, two.y, (index & 1u) != 0u);
}

// The 32 bits of those words from bit `at` on.
fn turn_bits(at: u32) -> u32 {
  return (turn_word(at / 32u) << (at % 32u)) | ((turn_word(at / 32u + 1u) >> 1u) >> (31u - at % 32u));
}

// The angle is reduced in integers, which is exact for any size and which no compiler rearranges.
fn cosine_and_sine(angle: f32) -> vec2f {
  let bits = magnitude_bits(angle);
  let mantissa = (bits & 0x7fffffu) | 0x800000u;
  let at = max(bits >> 23u, 118u) - 118u;
  let turn = mantissa * turn_bits(at) + multiply_high(mantissa, turn_bits(at + 32u));  // in 2^-32
  let is_small = abs(angle) < 0.78;
  let quarter = select((turn + 0x20000000u) >> 30u, 0u, is_small);
  let x = select(f32(i32(turn - (quarter << 30u))) * 1.46291807926716e-9, abs(angle), is_small);
  let s = x * x;
  let sine = x - x * s * (1.0 / 6.0 - s * (1.0 / 120.0 - s * (1.0 / 5040.0 - s / 362880.0)));
  let cosine = 1.0 - s * (0.5 - s * (1.0 / 24.0 - s * (1.0 / 720.0 - s * (1.0 / 40320.0 - s / 3628800.0))));
  var pair = select(vec2f(cosine, sine), vec2f(-sine, cosine), (quarter & 1u) != 0u);
  pair = select(pair, -pair, quarter >= 2u);
  pair.y = select(pair.y, -pair.y, angle < 0.0);
  return select(vec2f(float_of(NAN_BITS)), pair, is_finite(angle));
}

fn sigmoid(x: f32) -> f32 { return 1.0 / (1.0 + exact_exp(-x)); }
fn silu(x: f32) -> f32 { return x * sigmoid(x); }

// In the order of Activation. Three of them are a sigmoid of something.
fn activate(kind: u32, x: f32) -> f32 {
  let share = sigmoid(select(x, 1.59576912 * (x + 0.044715 * x * x * x), kind == 2u));
  switch kind {
    case 0u, 2u: { return x * share; }
    case 1u: { return 0.5 * x * (1.0 + exact_erf(x * 0.70710678)); }
    case 3u: { return select(max(x, 0.0), x, is_nan(x)); }
    default: { return share; }
  }
}

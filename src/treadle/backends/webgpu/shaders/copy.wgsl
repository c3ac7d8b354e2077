// Between two strided views, whose dtypes are numbered as in DType: f32, f16, bf16, i32, u8 and boolean.
#include fault
#include store_part
#include walk

fn value_of(bits: u32) -> f32 {
  switch p.x_dtype {
    case 0u: { return float_of(bits); }
    case 1u: { return unpack2x16float(bits).x; }
    case 2u: { return float_of(bits << 16u); }
    default: { return f32(i32(bits)); }
  }
}

fn bits_of(value: f32, index: u32) -> u32 {
  switch p.y_dtype {
    case 0u: { return bitcast<u32>(value); }
    case 1u: { return f16_bits(value); }
    case 2u: { return bf16_bits(value); }
    case 5u: { return u32(magnitude_bits(value) != 0u); }
    default: {}
  }
  let range = select(vec2f(0.0, 256.0), vec2f(-2147483648.0, 2147483648.0), p.y_dtype == 3u);
  if is_nan(value) || trunc(value) < range.x || value >= range.y { report(p.unfit, i32(index), 0u); }
  return u32(i32(value));
}

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let at = vec2u(p.x_at, p.y_at) + places_of(i).xy * vec2u(p.x_bytes, p.y_bytes);
  var bits = part_of(x[at.x / 4u], at.x, p.x_bytes);
#if CONVERTS
  bits = bits_of(value_of(bits), i);
#end
  store_part(at.y, p.y_bytes, bits);
}

// A quotient and a root that are rounded as the CPU's are. WGSL's may be off by 2.5 ulp, so each is corrected by its
// remainder, which is small enough for 32-bit integers to give it exactly.

fn mantissa_of(x: f32) -> u32 { return (bitcast<u32>(x) & 0x7fffffu) | 0x800000u; }
fn exponent_of(x: f32) -> u32 { return magnitude_bits(x) >> 23u; }
fn is_ordinary(x: f32) -> bool { return exponent_of(x) - 2u < 252u; }

// `estimate` times `factor` is nearly `x`, and the product grows by `slope` for each ulp of the estimate.
fn corrected(estimate: f32, factor: f32, x: f32, slope: u32) -> f32 {
  let shift = 150u + exponent_of(x) - exponent_of(estimate) - exponent_of(factor);
  let rest = i32((mantissa_of(x) << shift) - mantissa_of(estimate) * mantissa_of(factor));
  let ulps = (2 * abs(rest) + i32(slope) - 1) / (2 * i32(slope)) * sign(rest);
  let better = bitcast<f32>(bitcast<i32>(estimate) + ulps);
  return select(estimate, better, is_ordinary(estimate) && is_ordinary(factor) && is_ordinary(x));
}

fn rounded_quotient(a: f32, b: f32) -> f32 { return corrected(a / b, b, a, mantissa_of(b)); }

fn rounded_root(x: f32) -> f32 {
  let root = sqrt(x);
  return corrected(root, root, x, 2u * mantissa_of(root));
}

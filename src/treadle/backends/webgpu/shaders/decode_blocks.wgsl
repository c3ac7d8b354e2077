// Blocks as files store them, to f32. `sources` tells for each bit of an UnpackedBlock where it comes from: it is bit 0
// of its entry, flipped if bit 1 is set and the block has the bit that the rest of the entry numbers.
#include bits
#include factors

fn unpacked(block: u32, first_byte: u32, bits: u32) -> u32 {
  var value = 0u;
  for (var bit = 0u; bit < bits; bit++) {
    let source = sources[p.sources_at + 8u * first_byte + bit];
    let at = p.x_at + block * p.block_bytes + source / 32u;
    value |= ((source ^ ((source >> 1u) & (part_of(x[at / 4u], at, 1u) >> (source / 4u % 8u)))) & 1u) << bit;
  }
  return value;
}

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let block = i / p.block_values;
  let place = i % p.block_values;
  var code = unpacked(block, place, 8u);
  if p.looks_up != 0u { code = level_of(vec4u(p.levels_0, p.levels_1, p.levels_2, p.levels_3), code); }
  let factor = scale_factor_of(unpacked(block, p.factors, 16u), p.exponent_scale != 0u, p.unit);
  let scale = factor * f32(signed_bytes(unpacked(block, p.scales + place / p.group_values, 8u)).x);
  let minimum = unpack2x16float(unpacked(block, p.factors + 2u, 16u)).x *
                f32(unpacked(block, p.minimums + place / p.group_values, 8u));
  y[p.y_at + i] = scale * f32(i32(code) - i32(p.zero)) - minimum;
}

// Reads the rows of MATRICES repacked matrices, bound as weights0, ... See kernels/weights.h. Each has its own
// functions, and its own format among those with BLOCKS or those without.
// A unit is UNIT_QUADS times four values: 16 bytes of floats, or 32 values of a block format.
#include bits

#if BLOCKS
#include factors

struct Unit {
  low: vec4u,
  high: vec4u,
  pairs: vec2u,
  singles: u32,
  scales: u32,
  factors: u32,
}

#for m MATRICES
// Entry `index + further` of a plane whose entries are narrower than a vector. `further` is whole words.
fn entry$m(plane: u32, index: u32, further: u32, bytes: u32) -> u32 {
  let word = words$m[(plane + index * bytes) / 4u + further * bytes / 4u];
  return select(part_of(word, index * bytes, bytes), word, bytes == 4u);
}

// Unit `index + 8 * eights`. With constant `eights`, a compiler finds the addresses of several units at once.
fn load_unit$m(row: u32, index: u32, eights: u32) -> Unit {
  let start = row * p.row_bytes$m;
  let further = 8u * eights;
  var unit: Unit;
#if NIBBLES$m
  unit.low = weights$m[start / 16u + index + further];
#end
#if BYTES$m
  unit.low = weights$m[start / 16u + index + further];
  unit.high = weights$m[start / 16u + p.units + index + further];
#end
#if PAIRS$m
#for h 2
  unit.pairs[$h] = entry$m(start + p.pairs$m, $hu * p.units + index, further, 4u);
#end
#end
#if SINGLES$m
  unit.singles = entry$m(start + p.singles$m, index, further, 4u);
#end
#if SCALE_BYTES$m
  unit.scales = entry$m(start + p.scales$m, index, further, SCALE_BYTES$m);
#end
  // The factors of eight units may be half a word.
  let blocks = further / BLOCK_UNITS$m;
  let odd = blocks % (4u / FACTOR_BYTES$m);
  unit.factors = entry$m(start + p.factors$m, index / BLOCK_UNITS$m + odd, blocks - odd, FACTOR_BYTES$m);
  return unit;
}

// Four codes as signed bytes, from which the zero has yet to be taken if OFFSET.
fn raw_codes_of$m(unit: Unit, quad: u32) -> u32 {
#if BYTES$m
  return select(unit.low, unit.high, quad >= 4u)[quad % 4u];
#else
  var codes = 0u;
#if NIBBLES$m
  codes = (unit.low[quad / 2u] >> (quad % 2u * 4u)) & 0x0f0f0f0fu;
#end
#if PAIRS$m
  codes |= ((unit.pairs[quad / 4u] >> (quad % 4u * 2u)) & 0x03030303u) << (4u * NIBBLES$m);
#end
#if SINGLES$m
  codes |= ((unit.singles >> quad) & 0x01010101u) << (4u * NIBBLES$m + 2u * PAIRS$m);
#end
#if LOOKS_UP$m
  let bytes = vec4u(signed_bytes(codes));
  let all = vec4u(p.levels$m_0, p.levels$m_1, p.levels$m_2, p.levels$m_3);
  let levels = vec4u(level_of(all, bytes.x), level_of(all, bytes.y), level_of(all, bytes.z), level_of(all, bytes.w));
  codes = packed_bytes(vec4i(levels) - i32(p.zero$m));
#end
  return codes;
#end
}

fn codes_of$m(unit: Unit, quad: u32) -> u32 {
#if OFFSET$m
  return ((raw_codes_of$m(unit, quad) | 0x80808080u) - p.zero$m * 0x01010101u) ^ 0x80808080u;
#else
  return raw_codes_of$m(unit, quad);
#end
}

// The scales of the unit's two halves, and then their minimums.
fn scales_of$m(unit: Unit) -> vec4f {
#if FLOAT_CODES$m
  return vec4f(vec2f(float_of(unit.factors)), 0.0, 0.0);
#else
  let scale = scale_factor_of(unit.factors, FACTOR_BYTES$m == 1u, p.unit$m);
#if ZERO_POINTS$m
  return scale * vec2f(1.0, f32(unit.scales)).xxyy;
#else
  var groups = vec4f(1.0);
#if SCALE_BYTES$m
  let scales = vec4f(signed_bytes(unit.scales));
  let minimums = vec4f(signed_bytes(unit.scales) & vec4i(255));
#if HALF_GROUPS$m
  groups = vec4f(scales.xy, minimums.zw);
#else
  groups = vec4f(scales.xx, minimums.yy);
#end
#end
#if AFFINE$m
  return groups * vec2f(scale, unpack2x16float(unit.factors).y).xxyy;
#else
  return vec4f(groups.xy * scale, 0.0, 0.0);
#end
#end
#end
}

#if FLOAT_CODES$m
#include float_codes
#end

fn quad_of$m(unit: Unit, quad: u32) -> vec4f {
  let scales = scales_of$m(unit);
  let own = select(scales.xz, scales.yw, quad >= 4u);
#if FLOAT_CODES$m
  return own.x * floats_of_codes(codes_of$m(unit, quad), BYTES$m == 1u);
#else
  return own.x * vec4f(signed_bytes(codes_of$m(unit, quad))) - own.y;
#end
}
#end
#else
alias Unit = vec4u;

#for m MATRICES
fn load_unit$m(row: u32, index: u32, eights: u32) -> Unit {
  return weights$m[row * (p.row_bytes$m / 16u) + index + 8u * eights];
}

fn quad_of$m(unit: Unit, quad: u32) -> vec4f {
  if UNIT_QUADS == 1u { return bitcast<vec4f>(unit); }
  let words = select(unit.xy, unit.zw, quad == 1u);
#if BF16$m
  return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
#else
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
#end
}
#end
#end

fn weight_quad(row: u32, quad: u32) -> vec4f {
  return quad_of0(load_unit0(row, quad / UNIT_QUADS, 0u), quad % UNIT_QUADS);
}

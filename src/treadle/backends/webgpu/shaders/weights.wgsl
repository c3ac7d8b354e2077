// Reads the rows of MATRICES repacked matrices of one format, bound as weights0, ... See kernels/weights.h.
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
// Entry `index` of a plane whose entries are narrower than a vector.
fn entry$m(plane: u32, index: u32, bytes: u32) -> u32 {
  let at = plane + index * bytes;
  return part_of(weights$m[at / 16u][at / 4u % 4u], at, bytes);
}

fn load_unit$m(row: u32, index: u32) -> Unit {
  let start = row * p.row_bytes;
  var unit: Unit;
#if NIBBLES
  unit.low = weights$m[start / 16u + index];
#end
#if BYTES
  unit.low = weights$m[start / 16u + index];
  unit.high = weights$m[start / 16u + p.units + index];
#end
#if PAIRS
  unit.pairs = vec2u(entry$m(start + p.pairs, index, 4u), entry$m(start + p.pairs, p.units + index, 4u));
#end
#if SINGLES
  unit.singles = entry$m(start + p.singles, index, 4u);
#end
#if SCALE_BYTES
  unit.scales = entry$m(start + p.scales, index, SCALE_BYTES);
#end
  unit.factors = entry$m(start + p.factors, index / BLOCK_UNITS, FACTOR_BYTES);
  return unit;
}
#end

// Four codes less the format's zero, as signed bytes.
fn codes_of(unit: Unit, quad: u32) -> u32 {
#if BYTES
  return select(unit.low, unit.high, quad >= 4u)[quad % 4u];
#else
  var codes = 0u;
#if NIBBLES
  codes = (unit.low[quad / 2u] >> (quad % 2u * 4u)) & 0x0f0f0f0fu;
#end
#if PAIRS
  codes |= ((unit.pairs[quad / 4u] >> (quad % 4u * 2u)) & 0x03030303u) << (4u * NIBBLES);
#end
#if SINGLES
  codes |= ((unit.singles >> quad) & 0x01010101u) << (4u * NIBBLES + 2u * PAIRS);
#end
#if LOOKS_UP
  let bytes = vec4u(signed_bytes(codes));
  let levels = vec4u(level_of(bytes.x), level_of(bytes.y), level_of(bytes.z), level_of(bytes.w));
  return packed_bytes(vec4i(levels) - i32(p.zero));
#else
#if AFFINE
  return codes;
#else
  return ((codes | 0x80808080u) - p.zero * 0x01010101u) ^ 0x80808080u;
#end
#end
#end
}

// The scales of the unit's two halves, and then their minimums.
fn scales_of(unit: Unit) -> vec4f {
  var groups = vec4f(1.0);
#if SCALE_BYTES
  let scales = vec4f(signed_bytes(unit.scales));
  let minimums = vec4f(signed_bytes(unit.scales) & vec4i(255));
#if HALF_GROUPS
  groups = vec4f(scales.xy, minimums.zw);
#else
  groups = vec4f(scales.xx, minimums.yy);
#end
#end
  let scale = scale_factor_of(unit.factors, FACTOR_BYTES == 1u);
#if AFFINE
  return groups * vec2f(scale, unpack2x16float(unit.factors).y).xxyy;
#else
  return vec4f(groups.xy * scale, 0.0, 0.0);
#end
}

fn quad_of(unit: Unit, quad: u32) -> vec4f {
  let scales = scales_of(unit);
  let own = select(scales.xz, scales.yw, quad >= 4u);
  return own.x * vec4f(signed_bytes(codes_of(unit, quad))) - own.y;
}
#else
alias Unit = vec4u;

#for m MATRICES
fn load_unit$m(row: u32, index: u32) -> Unit { return weights$m[row * (p.row_bytes / 16u) + index]; }
#end

fn quad_of(unit: Unit, quad: u32) -> vec4f {
  if UNIT_QUADS == 1u { return bitcast<vec4f>(unit); }
  let words = select(unit.xy, unit.zw, quad == 1u);
#if BF16
  return bitcast<vec4f>((words.xxyy << vec4u(16u, 0u, 16u, 0u)) & vec4u(0xffff0000u));
#else
  return vec4f(unpack2x16float(words.x), unpack2x16float(words.y));
#end
}
#end

fn weight_quad(row: u32, quad: u32) -> vec4f { return quad_of(load_unit0(row, quad / UNIT_QUADS), quad % UNIT_QUADS); }

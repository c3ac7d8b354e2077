// One token's input in workgroup memory, SLAB_UNITS units at a time, rounded to 8 bits if INT8; and its product with a
// unit of each of the first FORMATS matrices.
#include q8
#include weights

#if INT8
var<workgroup> staged: array<vec4u, 2u * SLAB_UNITS>;
var<workgroup> staged_sums: array<vec4f, SLAB_UNITS>;  // the scale; the sum of each half's codes, and of all

// The eight threads of a unit call this together.
fn stage(slab_quad: u32, values: vec4f) {
  var greatest = greatest_magnitude(values);
#for i 3
  greatest = max(greatest, subgroupShuffleXor(greatest, 1u << $iu));
#end
  let codes = quick_codes(greatest, values);
  let half = vec4u(codes, subgroupShuffleXor(codes, 1u), subgroupShuffleXor(codes, 2u), subgroupShuffleXor(codes, 3u));
  let sum = f32(dot16(half, vec4u(0x01010101u)));
  let other = subgroupShuffleXor(sum, 4u);
  let unit = slab_quad / 8u;
  if slab_quad % 4u == 0u { staged[slab_quad / 4u % 2u * SLAB_UNITS + unit] = half; }
  if slab_quad % 8u == 0u { staged_sums[unit] = vec4f(scale_for(greatest), sum, other, sum + other); }
}

#for m FORMATS
fn multiply$m(unit: Unit, slab_unit: u32) -> f32 {
#for h 2
  let codes$h = vec4u(raw_codes_of$m(unit, 4u * $hu), raw_codes_of$m(unit, 4u * $hu + 1u),
                      raw_codes_of$m(unit, 4u * $hu + 2u), raw_codes_of$m(unit, 4u * $hu + 3u));
  let product$h = dot16(codes$h, staged[$hu * SLAB_UNITS + slab_unit]);
#end
  let sums = staged_sums[slab_unit];
  let scales = scales_of$m(unit);
#if HALF_GROUPS$m
  var products = vec2f(f32(product0), f32(product1));
  let totals = sums.yz;
  let own = scales.xy;
  let minimums = scales.zw;
#else
  var products = f32(product0 + product1);
  let totals = sums.w;
  let own = scales.x;
  let minimums = scales.z;
#end
#if OFFSET$m
  products -= f32(p.zero$m) * totals;
#end
  products *= own;
#if AFFINE$m
  products -= minimums * totals;
#end
#if HALF_GROUPS$m
  return sums.x * (products.x + products.y);
#else
  return sums.x * products;
#end
}
#end
#else
const PITCH = SLAB_UNITS + 1u;  // from one quad of a unit to its next, so that neighbouring threads use other banks
var<workgroup> staged: array<vec4f, UNIT_QUADS * PITCH>;

fn stage(slab_quad: u32, values: vec4f) { staged[slab_quad % UNIT_QUADS * PITCH + slab_quad / UNIT_QUADS] = values; }

#for m FORMATS
fn multiply$m(unit: Unit, slab_unit: u32) -> f32 {
  var sum = 0.0;
#for q UNIT_QUADS
  sum += dot(quad_of$m(unit, $qu), staged[$qu * PITCH + slab_unit]);
#end
  return sum;
}
#end
#end

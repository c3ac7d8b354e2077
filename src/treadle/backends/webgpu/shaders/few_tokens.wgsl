// A projection of one token for each workgroup. Each team of 32 threads reads two rows, a unit for each thread at a
// time. The input passes through workgroup memory in slabs, and is rounded to 8 bits there if INT8.
// An RMS norm's factor is applied at the end, so that it needs no pass of its own.
#include fault
#include gating
#include input
#include q8
#include weights

const LANES = 32u;
const TEAMS = THREADS / LANES;

#if INT8
const SLAB_UNITS = 256u;
var<workgroup> staged: array<u32, UNIT_QUADS * PITCH>;
var<workgroup> staged_scales: array<f32, SLAB_UNITS>;
#else
const SLAB_UNITS = 512u / UNIT_QUADS;
var<workgroup> staged: array<vec4f, UNIT_QUADS * PITCH>;
#end
const PITCH = SLAB_UNITS + 1u;  // from one quad of a unit to its next, so that neighbouring threads use other banks

#if SUBGROUPS
const FOLD = 8u;
#else
const FOLD = 1u;
#end
// Two rows' sums, and the input's squares.
var<workgroup> shares: array<vec4f, THREADS / FOLD>;
var<workgroup> team_sums: array<vec4f, TEAMS>;

fn stage(slab_quad: u32, values: vec4f) {
  let at = slab_quad % UNIT_QUADS * PITCH + slab_quad / UNIT_QUADS;
#if INT8
  var greatest = greatest_magnitude(values);
#for i 3
  greatest = max(greatest, subgroupShuffleXor(greatest, 1u << $iu));
#end
  staged[at] = codes_under(scale_for(greatest), values);
  if slab_quad % 8u == 0u { staged_scales[slab_quad / 8u] = scale_for(greatest); }
#else
  staged[at] = values;
#end
}

fn multiply(first: Unit, second: Unit, slab_unit: u32) -> vec2f {
#if INT8
  // For each half of the unit: the two rows' products, and the input's sum.
  var halves = array<vec3i, 2>();
#for q 8
  let x$q = staged[$qu * PITCH + slab_unit];
  halves[$q / 4] += vec3i(dot4I8Packed(codes_of(first, $qu), x$q), dot4I8Packed(codes_of(second, $qu), x$q),
                          dot4I8Packed(AFFINE * 0x01010101u, x$q));
#end
  let low = vec3f(halves[0]);
  let high = vec3f(halves[1]);
  return staged_scales[slab_unit] * vec2f(dot(scales_of(first), vec4f(low.x, high.x, -low.z, -high.z)),
                                          dot(scales_of(second), vec4f(low.y, high.y, -low.z, -high.z)));
#else
  var sums = vec2f();
#for q UNIT_QUADS
  let x$q = staged[$qu * PITCH + slab_unit];
  sums += vec2f(dot(quad_of(first, $qu), x$q), dot(quad_of(second, $qu), x$q));
#end
  return sums;
#end
}

fn sum_teams(thread: u32, own: vec3f) {
  var share = own;
#if SUBGROUPS
#for i 3
  share += subgroupShuffleXor(share, 1u << $iu);
#end
#end
  if thread % FOLD == 0u { shares[thread / FOLD] = vec4f(share, 0.0); }
  workgroupBarrier();
  if thread < TEAMS {
    var total = vec4f();
    for (var i = 0u; i < LANES / FOLD; i++) { total += shares[thread * (LANES / FOLD) + i]; }
    team_sums[thread] = total;
  }
  workgroupBarrier();
}

fn biased(matrix: u32, row: u32, value: f32) -> f32 {
#for m MATRICES
  if matrix == $mu && p.has_bias$m != 0u { return value + bias$m[p.bias$m_at + row]; }
#end
  return value;
}

fn run(group: u32, thread: u32) {
  // Neighbouring workgroups read the same rows, so that several tokens take them from memory once.
  let token = group % p.tokens;
  var tile = group / p.tokens;
  // With a gate, half of the teams take its rows, and half the same rows of the other matrix.
  let gated = p.gated != 0u;
  let tile_rows = select(2u * TEAMS, TEAMS, gated);
  var matrix = 0u;
  var rows = 0u;
  var held = 0u;
#for m MATRICES
  if matrix == $mu {
    rows = p.rows$m;
    held = p.held$m;
    if tile * tile_rows >= rows { matrix++; tile -= divide_up(rows, tile_rows); }
  }
#end
  // From a row of the result to that of the weights, of which this dispatch holds those from p.first on.
  var shift = 0u;
  if p.has_choices != 0u {
    let choice = choices[p.choices_at + token];
    if !in_range(choice, p.layers, p.bad_choice) { return; }
    shift = u32(choice) * rows - p.first;
    if tile * tile_rows + shift + tile_rows >= held + tile_rows { return; }
  }

  let team = thread / LANES;
  let own_matrix = select(matrix, 2u * team / TEAMS, gated);
  let own_rows = min(tile * tile_rows + 2u * team % tile_rows + shift + vec2u(0u, 1u), vec2u(held - 1u));
  var sums = vec3f();
  for (var slab = 0u; slab < p.units; slab += SLAB_UNITS) {
    let units = min(SLAB_UNITS, p.units - slab);
    for (var i = thread; i < units * UNIT_QUADS; i += THREADS) {
      let quad = slab * UNIT_QUADS + i;
      var values = input_quad(token / p.repeats, quad);
      sums.z += dot(values, values);
      if p.has_norm != 0u && 4u * quad < p.width { values *= norm[p.norm_at + quad]; }
      stage(i, values);
    }
    workgroupBarrier();
    for (var i = thread % LANES; i < units; i += LANES) {
      var first: Unit;
      var second: Unit;
#for m MATRICES
      if own_matrix == $mu {
        first = load_unit$m(own_rows.x, slab + i);
        second = load_unit$m(own_rows.y, slab + i);
      }
#end
      sums += vec3f(multiply(first, second, i), 0.0);
    }
    workgroupBarrier();
  }
  sum_teams(thread, sums);

  let row = tile * tile_rows + thread;
  if thread >= tile_rows || row >= rows || row + shift >= held { return; }
  var factor = 1.0;
  if p.has_norm != 0u {
    var squares = 0.0;
    for (var i = 0u; i < TEAMS; i++) { squares += team_sums[i].z; }
    factor = inverseSqrt(squares / f32(p.width) + p.epsilon);
  }
  var value = biased(matrix, row + shift, factor * team_sums[thread / 2u][thread % 2u]);
  if p.activates != 0u { value = activated(value); }
  if gated { value *= as_partner(biased(1u, row + shift, factor * team_sums[(TEAMS + thread) / 2u][thread % 2u])); }
  if p.has_residual != 0u { value += residual[p.residual_at + token * p.pitch0 + row]; }
#for m MATRICES
  if matrix == $mu { y$m[p.y$m_at + token * p.pitch$m + row] = value; }
#end
}

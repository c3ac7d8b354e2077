// A projection of one token and p.tile_rows rows for each workgroup. A line is such a row, or that of a gate's partner.
// Teams of 8 threads take turns at the lines' chunks, of which each thread loads DEPTH units. BUFFERS chunks are under
// way at once, the first while the input is staged. An RMS norm's factor is applied at the end, so that it needs no
// pass of its own.
#include fault
#include gating
#include input
#include staged_input

const LANES = 8u;
const TEAMS = THREADS / LANES;
#if SUBGROUPS
const CHUNK_SHARES = 1u;
#else
const CHUNK_SHARES = LANES;
#end
var<workgroup> sums: array<f32, CHUNKS * CHUNK_SHARES>;
var<workgroup> team_squares: array<f32, TEAMS * CHUNK_SHARES>;

var<private> matrix: u32;
var<private> first_row: u32;  // of the weights that this dispatch holds
var<private> held: u32;

struct Chunk {
  first: u32,  // this thread's first unit, within the slab
  units: array<Unit, DEPTH>,
}

// A row outside the matrix repeats one within. Past the end of a row, what is loaded counts for nothing.
fn load_chunk(index: u32, slab: u32, thread: u32) -> Chunk {
  let line = (index * p.inverse_chunks) >> 20u;
  let is_partner = line >= p.tile_rows;
  let row = min(first_row + select(line, line - p.tile_rows, is_partner), held - 1u);
  var chunk: Chunk;
  chunk.first = (index - line * p.chunks) * LANES * DEPTH + thread % LANES;
#for m MATRICES
  if MATRICES == 1u || matrix + u32(is_partner) == $mu {
#for d DEPTH
    chunk.units[$d] = load_unit$m(row, slab + chunk.first, $du);
#end
  }
#end
  return chunk;
}

// Without subgroups, each thread keeps its own share.
fn over_team(own: f32) -> f32 {
  var sum = own;
#if SUBGROUPS
#for i 3
  sum += subgroupShuffleXor(sum, 1u << $iu);
#end
#end
  return sum;
}

fn multiply_chunk(chunk: Chunk, units: u32) -> f32 {
  var sum = 0.0;
#for m FORMATS
  if FORMATS == 1u || matrix == $mu {
#for d DEPTH
    let unit$d = chunk.first + $du * LANES;
    sum += select(0.0, multiply$m(chunk.units[$d], unit$d), unit$d < units || p.units == p.chunks * LANES * DEPTH);
#end
  }
#end
  return over_team(sum);
}

struct Inputs {
  values: array<vec4f, STAGES>,
  weights: array<vec4f, STAGES>,  // the norm's
}

fn load_inputs(token: u32, first: u32) -> Inputs {
  var inputs: Inputs;
#for s STAGES
  let quad$s = first + $su * THREADS;
  inputs.values[$s] = input_quad(token, quad$s);
  inputs.weights[$s] = vec4f(1.0);
  if p.has_norm != 0u && 4u * quad$s < p.width { inputs.weights[$s] = norm[p.norm_at + quad$s]; }
#end
  return inputs;
}

// Returns their squares.
fn stage_inputs(inputs: Inputs, first: u32, end: u32) -> f32 {
  var squares = 0.0;
#for s STAGES
  if first + $su * THREADS < end {
    squares += dot(inputs.values[$s], inputs.values[$s]);
    stage(first + $su * THREADS, inputs.values[$s] * inputs.weights[$s]);
  }
#end
  return squares;
}

fn share_of(index: u32, thread: u32) -> u32 { return index * CHUNK_SHARES + thread % CHUNK_SHARES; }

fn sum_of(line: u32) -> f32 {
  let count = p.chunks * CHUNK_SHARES;
  var sum = 0.0;
  for (var i = 0u; i < count; i += 4u) {
#for j 4
    sum += select(0.0, sums[line * count + i + $ju], i + $ju < count);
#end
  }
  return sum;
}

fn norm_factor(thread: u32) -> f32 {
  var squares = 0.0;
#if SUBGROUPS
#for i TEAM_EIGHTHS
  squares += team_squares[$iu * LANES + thread % LANES];
#end
#else
  for (var i = 0u; i < THREADS; i++) { squares += team_squares[i]; }
#end
  return inverseSqrt(over_team(squares) / f32(p.width) + p.epsilon);
}

fn bias_of(index: u32, row: u32) -> f32 {
#for m MATRICES
  if index == $mu && p.has_bias$m != 0u { return bias$m[p.bias$m_at + row]; }
#end
  return 0.0;
}

fn run(group: u32, thread: u32) {
  // Neighbouring workgroups read the same rows, so that several tokens take them from memory once.
  var token = 0u;
  var source = 0u;
  var tile = group;
  if p.tokens > 1u {
    token = group % p.tokens;
    source = token / p.repeats;
    tile = group / p.tokens;
  }
  var rows = 0u;
#for m MATRICES
  if matrix == $mu {
    rows = p.rows$m;
    held = p.held$m;
    if tile >= p.tiles$m { matrix++; tile -= p.tiles$m; }
  }
#end
  // From a row of the result to that of the weights, of which this dispatch holds those from p.first on.
  var shift = 0u;
  if p.has_choices != 0u {
    let choice = choices[p.choices_at + token];
    if !in_range(choice, p.layers, p.bad_choice) { return; }
    shift = u32(choice) * rows - p.first;
    if (tile + 1u) * p.tile_rows + shift >= held + p.tile_rows { return; }
  }
  first_row = tile * p.tile_rows + shift;
  let row = tile * p.tile_rows + thread;
  let stores = thread < p.tile_rows && row < rows && row + shift < held;
  var added = 0.0;
  if stores && p.has_residual != 0u { added = residual[p.residual_at + token * p.pitch0 + row]; }

  let count = (p.tile_rows << p.gated) * p.chunks;
  var squares = 0.0;
  for (var slab = 0u; slab < p.units; slab += p.chunks * LANES * DEPTH) {
    let units = min(p.chunks * LANES * DEPTH, p.units - slab);
    // Loads come back in order, so the input's go first.
    var inputs = load_inputs(source, slab * UNIT_QUADS + thread);
#for b BUFFERS
    var chunk$b: Chunk;
    if thread / LANES + $bu * TEAMS < count { chunk$b = load_chunk(thread / LANES + $bu * TEAMS, slab, thread); }
#end
    for (var first = 0u; first < units * UNIT_QUADS; first += STAGES * THREADS) {
      if first > 0u { inputs = load_inputs(source, slab * UNIT_QUADS + first + thread); }
      squares += stage_inputs(inputs, first + thread, units * UNIT_QUADS);
    }
    if p.has_norm != 0u {
      let share = over_team(squares);
      if thread % LANES < CHUNK_SHARES { team_squares[share_of(thread / LANES, thread)] = share; }
    }
    workgroupBarrier();
    for (var index = thread / LANES; index < count; index += BUFFERS * TEAMS) {
#for b BUFFERS
      if index + $bu * TEAMS < count {
        let sum = multiply_chunk(chunk$b, units);
        let next = index + ($bu + BUFFERS) * TEAMS;
        if next < count { chunk$b = load_chunk(next, slab, thread); }
        let at = share_of(index + $bu * TEAMS, thread);
        if thread % LANES < CHUNK_SHARES { sums[at] = sum + select(sums[at], 0.0, slab == 0u); }
      }
#end
    }
    workgroupBarrier();
    if p.units <= p.chunks * LANES * DEPTH { break; }
  }

  if thread / LANES * LANES >= p.tile_rows { return; }
  var factor = 1.0;
  if p.has_norm != 0u { factor = norm_factor(thread); }
  if !stores { return; }
  var value = select(factor * sum_of(thread), 0.0, p.units == 0u) + bias_of(matrix, row + shift);
  if p.activates != 0u { value = activated(value); }
  if p.gated != 0u { value *= as_partner(factor * sum_of(p.tile_rows + thread) + bias_of(1u, row + shift)); }
#for m MATRICES
  if matrix == $mu { y$m[p.y$m_at + token * p.pitch$m + row] = value + added; }
#end
}

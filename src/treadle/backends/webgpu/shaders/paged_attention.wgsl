// Flash attention over a paged cache. A row is one head of one token. A workgroup takes PACKS times four rows that
// share a sequence and a KV head, and every p.splits-th step of 128 keys. In a step, each thread first scores one key,
// and then weighs four values of some keys. The pools hold p.held pages from p.first on; see kernels/cache.h.
#include fault
#include functions
#include pools
#include workgroup

const ROWS = 4u * PACKS;
const ABSENT = 0xffffffffu;

var<workgroup> queries: array<vec4f, QUADS * ROWS>;
var<workgroup> weights: array<vec4f, PACKS * THREADS>;  // negative where a row does not see the key
var<workgroup> slabs: array<u32, 4>;                    // of the step's pages

var<private> sequence: u32;
var<private> kv_head: u32;
var<private> first_row: u32;  // counted over the batch's tokens, within one KV head
var<private> end_row: u32;

fn start_of(index: u32) -> u32 {
  let start = starts[p.starts_at + index];
  let is_wrong = (index == 0u && start != 0) || (index == p.sequences && u32(start) != p.tokens);
  if is_wrong || u32(start) > p.tokens { report(p.bad_start, start, p.tokens); }
  return min(u32(start), p.tokens);
}

// Each sequence has one tile to spare, so that its first is known without a sum over those before it.
fn first_tile_of(index: u32) -> u32 { return start_of(index) * p.group_heads / ROWS + index; }

fn find_rows(tile: u32) {
  var last = p.sequences - 1u;
  while sequence < last {
    let middle = (sequence + last + 1u) / 2u;
    if first_tile_of(middle) <= tile { sequence = middle; } else { last = middle - 1u; }
  }
  let begin = start_of(sequence);
  let end = start_of(sequence + 1u);
  if end < begin { report(p.bad_start, i32(end), p.tokens); }
  first_row = begin * p.group_heads + (tile - (begin * p.group_heads / ROWS + sequence)) * ROWS;
  end_row = end * p.group_heads;
}

// A row past the end repeats the last.
fn token_of(row: u32) -> u32 { return min(first_row + row, end_row - 1u) / p.group_heads; }
fn head_of(row: u32) -> u32 { return kv_head * p.group_heads + min(first_row + row, end_row - 1u) % p.group_heads; }

fn position_of(token: u32) -> u32 {
  let position = positions[p.positions_at + token];
  if u32(position) / 32u >= p.table_pages { report(p.bad_position, position, p.table_pages); }
  return min(u32(position), 32u * p.table_pages - 1u);
}

struct Pack {
  positions: vec4u,
  begins: vec4u,  // of the keys that each row sees
  ends: vec4u,
  slopes: vec4f,
  greatest: vec4f,
  total: vec4f,  // this thread's share
}

fn start_pack(first: u32, counts_sinks: bool, thread: u32) -> Pack {
  var pack: Pack;
  pack.greatest = vec4f(LOWEST);
  for (var i = 0u; i < 4u; i++) {
    pack.positions[i] = position_of(token_of(first + i));
    if p.has_slopes != 0u { pack.slopes[i] = slopes[p.slopes_at + head_of(first + i)]; }
    if counts_sinks { pack.greatest[i] = max(sinks[p.sinks_at + head_of(first + i)], LOWEST); }
  }
  pack.total = vec4f(f32(counts_sinks && thread == 0u));
  var last = pack.positions;
  if p.causal == 0u { last = vec4u(position_of((end_row - 1u) / p.group_heads)); }
  pack.begins = max(pack.positions + 1u, vec4u(p.window)) - p.window;
  pack.ends = min(last + 1u, pack.positions + p.window);
  return pack;
}

fn stage_queries(thread: u32) {
  for (var i = thread; i < ROWS * QUADS; i += THREADS) {
    let row = i / QUADS;
    let first = 4u * (i % QUADS);
    let at = p.query_at + (token_of(row) * p.heads + head_of(row)) * p.width + first;
    var values = vec4f();
#for j 4
    if first + $ju < p.width { values[$j] = query[at + $ju]; }
#end
    queries[i % QUADS * ROWS + row] = values;
  }
}

fn slab_of(index: u32, begin: u32, end: u32) -> u32 {
  if 32u * index >= end || 32u * index + 32u <= begin { return ABSENT; }
  let page = pages[p.pages_at + sequence * p.table_pages + index];
  if !in_range(page, p.pool_pages, p.bad_page) || u32(page) - p.first >= p.held { return ABSENT; }
  return (u32(page) - p.first) * p.kv_heads + kv_head;
}

fn scores_of(pack: Pack, products: vec4f, key: u32) -> vec4f {
  var scores = products * p.score_scale;
  if p.soft_cap > 0.0 {
    for (var i = 0u; i < 4u; i++) { scores[i] = p.soft_cap * exact_tanh(scores[i] / p.soft_cap); }
  }
  return scores - pack.slopes * abs(vec4f(vec4i(pack.positions) - i32(key)));
}

// Sums one row's values over the threads that took different keys. With several parts, `y` holds each one's result
// and `totals` its greatest score and its sum of weights.
fn finish_row(thread: u32, row: u32, part: u32, share: vec4f, greatest: f32, total: f32) {
  weights[thread] = share;
  workgroupBarrier();
  if first_row + row < end_row && 4u * thread < p.value_width {
    var sum = vec4f();
    for (var i = thread; i < THREADS; i += p.lanes) { sum += weights[i]; }
    if magnitude_bits(total) != 0u { sum /= total; }
    let line = (token_of(row) * p.heads + head_of(row)) * p.parts + part;
    for (var i = 0u; i < min(4u, p.value_width - 4u * thread); i++) {
      y[p.y_at + line * p.value_width + 4u * thread + i] = sum[i];
    }
    if p.has_totals != 0u && thread == 0u {
      totals[p.totals_at + 2u * line] = greatest;
      totals[p.totals_at + 2u * line + 1u] = total;
    }
  }
  workgroupBarrier();
}

fn run(group: u32, thread: u32) {
  let split = group % p.splits;
  let part = p.first_part + split;
  kv_head = group / p.splits % p.kv_heads;
  find_rows(group / p.splits / p.kv_heads);
  if first_row >= end_row { return; }
  var begin = ABSENT;
  var end = 0u;
#for k PACKS
  var pack$k = start_pack(4u * $ku, p.has_sinks != 0u && part == 0u, thread);
  var sums$k = mat4x4f();  // a column for each row
#for i 4
  begin = min(begin, pack$k.begins[$i]);
  end = max(end, pack$k.ends[$i]);
#end
#end
  stage_queries(thread);

  let key_quads = divide_up(p.width, 4u);
  let value_quad = min(thread % p.lanes, divide_up(p.value_width, 4u) - 1u);
  for (var first = (begin / THREADS + split) * THREADS; first < end; first += p.splits * THREADS) {
    if thread < 4u { slabs[thread] = slab_of(first / 32u + thread, begin, end); }
    workgroupBarrier();
    let key = first + thread;
    let slab = slabs[thread / 32u];
#for k PACKS
    var products$k = vec4f();
#end
    for (var quad = 0u; quad < select(key_quads, 0u, slab == ABSENT); quad += 4u) {
#for u 4
      let key$u = load0(slab, thread % 32u, min(quad + $uu, key_quads - 1u));
#end
#for u 4
#for k PACKS
#for i 4
      products$k[$i] += dot(queries[(quad + $uu) * ROWS + 4u * $ku + $iu], key$u);
#end
#end
#end
    }
#for k PACKS
    {
      let seen = (vec4u(key) >= pack$k.begins) & (vec4u(key) < pack$k.ends) & vec4<bool>(slab != ABSENT);
      let scores = select(vec4f(LOWEST), scores_of(pack$k, products$k, key), seen);
      let greatest = max(pack$k.greatest, workgroup_max(thread, scores));
      let decay = exp(pack$k.greatest - greatest);
      let weight = exp(scores - greatest);
      pack$k.greatest = greatest;
      pack$k.total = pack$k.total * decay + select(vec4f(), weight, seen);
      sums$k = mat4x4f(sums$k[0] * decay.x, sums$k[1] * decay.y, sums$k[2] * decay.z, sums$k[3] * decay.w);
      weights[$ku * THREADS + thread] = select(vec4f(-1.0), weight, seen);
    }
#end
    workgroupBarrier();
    for (var at = thread / p.lanes * 4u; at < min(THREADS, end - first); at += THREADS / p.lanes * 4u) {
      let value_slab = slabs[at / 32u];
      if value_slab == ABSENT { continue; }
#for u 4
      let value$u = load1(value_slab, at % 32u + $uu, value_quad);
#end
#for u 4
#for k PACKS
      let weight$u$k = weights[$ku * THREADS + at + $uu];
#for i 4
      // A slot that a row does not see may hold anything, and a weight of 0 would not remove a NaN.
      sums$k[$i] = select(fma(vec4f(weight$u$k[$i]), value$u, sums$k[$i]), sums$k[$i], weight$u$k[$i] < 0.0);
#end
#end
#end
    }
    workgroupBarrier();
  }

#for k PACKS
  let total$k = workgroup_sum(thread, pack$k.total);
  for (var i = 0u; i < 4u; i++) {
    let share = select(select(sums$k[0], sums$k[1], i == 1u), select(sums$k[2], sums$k[3], i == 3u), i >= 2u);
    let greatest = pack$k.greatest;
    finish_row(thread, 4u * $ku + i, part, share, greatest[i], total$k[i]);
  }
#end
}

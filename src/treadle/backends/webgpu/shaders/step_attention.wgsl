// All of an attention layer for one token, with an f16 cache: the heads' norms, RoPE, the write and the attention. A
// workgroup takes one head, and every p.splits-th step of KEYS keys. In a step, a thread first scores LOADS quads of one
// key, and then weighs one quad of LOADS values. Each team of QUADS threads keeps a softmax of its own until the end.
#include fault
#include new_token

const PARTS = QUADS / LOADS;  // of a key
const KEYS = THREADS / PARTS;
const TEAMS = THREADS / QUADS;

var<workgroup> products: array<f32, 2u * THREADS>;  // for two steps in turn
var<workgroup> team_sums: array<vec4f, THREADS>;
var<workgroup> team_totals: array<vec2f, TEAMS>;  // the greatest score, and the sum of the weights

var<private> position: u32;

fn widened(halves: vec2u) -> vec4f { return vec4f(unpack2x16float(halves.x), unpack2x16float(halves.y)); }

// Those of the key that this thread scores, and of the values that it weighs.
fn pages_of(first: u32, thread: u32) -> vec2i {
  let indices = min((first + vec2u(thread % KEYS, thread / QUADS * LOADS)) / 32u, vec2u(p.table_pages - 1u));
  return vec2i(pages[p.pages_at + indices.x], pages[p.pages_at + indices.y]);
}

struct Step {
  keys: array<vec2u, LOADS>,
  values: array<vec2u, LOADS>,
}

// Zeros stand for what is not cached from `begin` on.
fn load_step(first: u32, begin: u32, own_pages: vec2i, thread: u32) -> Step {
  var loaded: Step;
  let slabs = (min(vec2u(own_pages), vec2u(p.pages - 1u)) * p.kv_heads + kv_head) * 32u * p.quads;
  let key = first + thread % KEYS;
  let first_quad = thread / KEYS * LOADS;
  let first_value = first + thread / QUADS * LOADS;
  let key_at = p.pool0_at + slabs.x + first_quad * 32u + key % 32u;
  let value_at = p.pool1_at + slabs.y + first_value % 32u * p.quads + thread % QUADS;
#for i LOADS
  if key - begin < position - begin && first_quad + $iu < p.quads { loaded.keys[$i] = pool0[key_at + 32u * $iu]; }
#end
#for i LOADS
  if first_value + $iu - begin < position - begin && thread % QUADS < p.quads {
    loaded.values[$i] = pool1[value_at + $iu * p.quads];
  }
#end
  if key - begin <= position - begin { in_range(own_pages.x, p.pages, p.bad_page); }
  return loaded;
}

// With several splits, `y` holds each one's result and `totals` its greatest score and its sum of weights.
fn store_result(quad: u32, split: u32, values: vec4f, greatest: f32, total: f32) {
  let line = head * p.splits + split;
  y[p.y_at + line * p.quads + quad] = values;
  if p.has_totals != 0u && quad == 0u {
    totals[p.totals_at + 2u * line] = greatest;
    totals[p.totals_at + 2u * line + 1u] = total;
  }
}

fn finish(quad: u32, split: u32) {
  var greatest = LOWEST;
  let counts_sink = p.has_sinks != 0u && split == 0u;
  if counts_sink { greatest = max(sinks[p.sinks_at + head], LOWEST); }
  let sink = greatest;
#for t TEAM_COUNT
  greatest = max(greatest, team_totals[$t].x);
#end
  var total = select(0.0, exp(sink - greatest), counts_sink);
  var sum = vec4f();
#for t TEAM_COUNT
  let share$t = exp(team_totals[$t].x - greatest);
  total += share$t * team_totals[$t].y;
  sum += share$t * team_sums[$tu * QUADS + quad];
#end
  store_result(quad, split, select(sum / total, sum, magnitude_bits(total) == 0u), greatest, total);
}

fn run(group: u32, thread: u32) {
  head = group % p.heads;
  kv_head = head / p.group_heads;
  let split = group / p.heads;
#for r ROUNDS
  let fresh$r = load_fresh(thread + $ru * THREADS);
#end
  var first = split * KEYS;
  var own_pages = pages_of(first, thread);
  let given = positions[p.positions_at];
  position = min(u32(given), 32u * p.table_pages - 1u);
  let begin = max(position + 1u, p.window) - p.window;
  if begin >= KEYS {
    first += begin / KEYS * KEYS;
    own_pages = pages_of(first, thread);
  }
  if first > position {
    if thread < p.quads { store_result(thread, split, vec4f(), LOWEST, 0.0); }
    return;
  }
  var loaded = load_step(first, begin, own_pages, thread);
#for r ROUNDS
  stage_fresh(thread + $ru * THREADS, fresh$r, position);
#end
  var slope = 0.0;
  if p.has_slopes != 0u { slope = slopes[p.slopes_at + head]; }
  workgroupBarrier();

  var greatest = LOWEST;
  var total = 0.0;
  var sum = vec4f();
  for (var turn = 0u; first <= position; turn ^= THREADS) {
    let next = first + p.splits * KEYS;
    own_pages = pages_of(next, thread);
    var product = 0.0;
#for i LOADS
    product += dot(fresh_quad(0u, thread / KEYS * LOADS + $iu), widened(loaded.keys[$i]));
#end
    if first + thread % KEYS == position {
      product = 0.0;
#for i LOADS
      product += dot(fresh_quad(0u, thread / KEYS * LOADS + $iu), fresh_quad(1u, thread / KEYS * LOADS + $iu));
#end
    }
    products[turn + thread % KEYS * PARTS + thread / KEYS] = product;
    let values = loaded.values;
    if next <= position { loaded = load_step(next, begin, own_pages, thread); }
    workgroupBarrier();

    let first_value = first + thread / QUADS * LOADS;
    var raised = greatest;
#for i LOADS
    var score$i = 0.0;
#for k PART_COUNT
    score$i += products[turn + (thread / QUADS * LOADS + $iu) * PARTS + $ku];
#end
#if CAPS
    score$i = p.soft_cap * exact_tanh(score$i / p.soft_cap);
#end
    let is_seen$i = first_value + $iu - begin <= position - begin;
    score$i = select(LOWEST, score$i - slope * f32(position - first_value - $iu), is_seen$i);
    raised = max(raised, score$i);
#end
    let decay = exp(greatest - raised);
    greatest = raised;
    total *= decay;
    sum *= decay;
    let new_value = fresh_quad(2u, thread % QUADS);
#for i LOADS
    let weight$i = select(0.0, exp(score$i - greatest), is_seen$i);
    total += weight$i;
    sum += weight$i * select(widened(values[$i]), new_value, first_value + $iu == position);
#end
    first = next;
  }

  team_sums[thread] = sum;
  if thread % QUADS == 0u { team_totals[thread / QUADS] = vec2f(greatest, total); }
  workgroupBarrier();
  if thread < p.quads { finish(thread, split); }
  let from_last = THREADS - 1u - thread;
  if split > 0u || head != kv_head * p.group_heads || from_last >= 2u * QUADS { return; }
  write_fresh(from_last);
  if from_last >= 2u { return; }
  let start = starts[p.starts_at + from_last];
  if u32(start) != from_last { report(p.bad_start, start, 1u); }
  if u32(given) != position { report(p.bad_position, given, p.table_pages); }
}

// The recurrence of "head_scan"; of "selective_scan" if SELECTIVE; of "gated_delta", up to its norm, if GATED_DELTA.
// A workgroup takes 16 columns of one head's state through a sequence, with every eighth row in a thread's registers.
//
// With u = strength * (value - decay * key S), the new state is decay * S + outer(key, u), and the result is
// decay * query S + dot(query, key) * u. So all that threads share for a token are sums over the old state.
#include functions
#include slots

const COLUMNS = 16u;
const SLICES = THREADS / COLUMNS;

// key S, query S, query key and key key; and query query. Tokens take turns in the two halves.
var<workgroup> shares: array<vec4f, 2u * THREADS>;
var<workgroup> query_shares: array<f32, 2u * THREADS>;

// For a small tail, 1 + tail would round away the digits that the series keeps.
fn softplus(x: f32) -> f32 {
  let tail = exact_exp(-abs(x));
  return max(x, 0.0) + select(exact_log(1.0 + tail), tail * (1.0 - tail * (0.5 - tail / 3.0)), tail < 0.01);
}

fn decay_and_strength(token: u32, head: u32) -> vec2f {
  let first = decays[p.decays_at + token * p.decays_step + head];
  let second = strengths[p.strengths_at + token * p.strengths_step + head];
  if p.has_log_rates == 0u { return vec2f(first, second); }
  var size = softplus(first + step_bias[p.step_bias_at + head]);
  if SELECTIVE != 0u && !is_nan(size) { size = clamp(size, p.least_step, p.most_step); }
  let decay = exact_exp(-exact_exp(log_rates[p.log_rates_at + head]) * size);
  return vec2f(decay, select(sigmoid(second), size, SELECTIVE != 0u));
}

fn run(group: u32, thread: u32) {
  let tiles = divide_up(p.value_width, COLUMNS);
  let head = group / tiles % p.heads;
  let sequence = group / tiles / p.heads;
  let key_head = select(head / (p.heads / p.key_heads), head % p.key_heads, p.tiled != 0u);
  let column = min(group % tiles * COLUMNS + thread % COLUMNS, p.value_width - 1u);
  let is_own = column == group % tiles * COLUMNS + thread % COLUMNS;
  let slice = thread / COLUMNS;
  let slot_size = p.heads * p.key_width * p.value_width;
  let first_place = p.states_at + (head * p.key_width + slice) * p.value_width + column;
  let source = source_of(sequence);
#for r ROWS
  let has$r = $ru * SLICES + slice < p.key_width;
  var state$r = 0.0;
  if has$r && source != NO_SLOT { state$r = states[first_place + source * slot_size + $ru * SLICES * p.value_width]; }
#end

  let bounds = tokens_of(sequence);
  for (var token = bounds.x; token < bounds.y; token++) {
    let in_head = key_head * p.key_width + slice;
    var sums = vec4f();
    var query_squares = 0.0;
#for r ROWS
    let place$r = in_head + select(0u, $ru * SLICES, has$r);
    let key$r = select(0.0, keys[p.keys_at + token * p.keys_step + place$r], has$r);
    let query$r = select(0.0, queries[p.queries_at + token * p.queries_step + place$r], has$r);
    sums += vec4f(key$r, query$r, query$r, key$r) * vec4f(state$r, state$r, key$r, key$r);
    query_squares += query$r * query$r;
#end
    let at = head * p.value_width + column;
    let value = values[p.values_at + token * p.values_step + at];
    let factors = decay_and_strength(token, head);
    let turn = token % 2u * THREADS;
    shares[turn + thread] = sums;
    query_shares[turn + thread] = query_squares;
    workgroupBarrier();
    sums = vec4f();
    query_squares = 0.0;
#for s 8
    sums += shares[turn + $su * COLUMNS + thread % COLUMNS];
    query_squares += query_shares[turn + $su * COLUMNS];
#end

    var scales = vec2f(1.0);  // of the key and the query
#if GATED_DELTA
    scales = inverseSqrt(vec2f(sums.w + p.unit_epsilon, (query_squares + p.unit_epsilon) * f32(p.key_width)));
#end
    let update = factors.y * scales.x * select(value, value - factors.x * scales.x * sums.x, p.delta != 0u);
    var result = scales.y * (factors.x * sums.y + sums.z * update);
#if SELECTIVE
    result = (result + skip[p.skip_at + head] * value) * silu(gate[p.gate_at + token * p.gate_step + at]);
#end
    if is_own && slice == 0u { y[p.y_at + token * p.heads * p.value_width + at] = result; }
#for r ROWS
    state$r = factors.x * state$r + key$r * update;
#end
    let destination = destination_of(token);
    if is_own && destination != NO_SLOT {
#for r ROWS
      if has$r { states[first_place + destination * slot_size + $ru * SLICES * p.value_width] = state$r; }
#end
    }
  }
}

// A thread takes one channel of one token. Only the thread of a sequence's first token touches the source state: it
// also takes the other tokens that see that state, and then the last, which may overwrite it.
#include functions
#include slots

var<private> channel: u32;
var<private> source: u32;
var<private> first_token: u32;

// Of the sequence's history followed by its tokens.
fn value_at(place: u32) -> f32 {
  if place < p.kept {
    if source == NO_SLOT { return 0.0; }
    return states[p.states_at + (source * p.kept + place) * p.channels + channel];
  }
  let token = first_token + place - p.kept;
  let value = x[p.x_at + token * p.x_step + channel];
  if p.has_input_gate == 0u { return value; }
  return value * input_gate[p.input_gate_at + token * p.input_gate_step + channel];
}

fn filter_token(token: u32) {
  let destination = destination_of(token);
  var sum = 0.0;
  if p.has_bias != 0u { sum = bias[p.bias_at + channel]; }
  for (var tap = 0u; tap <= p.kept; tap++) {
    let value = value_at(token - first_token + tap);
    sum += value * weight[p.weight_at + channel * (p.kept + 1u) + tap];
    if tap > 0u && destination != NO_SLOT {
      states[p.states_at + (destination * p.kept + tap - 1u) * p.channels + channel] = value;
    }
  }
  if p.silu != 0u { sum = silu(sum); }
  if p.has_output_gate != 0u { sum *= output_gate[p.output_gate_at + token * p.output_gate_step + channel]; }
  y[p.y_at + token * p.channels + channel] = sum;
}

fn run(group: u32, thread: u32) {
  var token = (group * THREADS + thread) / p.channels;
  channel = (group * THREADS + thread) % p.channels;
  if token >= p.tokens { return; }
  var sequence = 0u;
  for (var last = p.sequences - 1u; sequence < last;) {
    let middle = (sequence + last + 1u) / 2u;
    if starts[p.starts_at + middle] <= i32(token) { sequence = middle; } else { last = middle - 1u; }
  }
  let bounds = tokens_of(sequence);
  first_token = bounds.x;
  source = source_of(sequence);
  let is_first = token == first_token;
  if !is_first && (token < first_token + p.kept || token + 1u >= bounds.y) { return; }
  loop {
    filter_token(token);
    if !is_first || token + 1u >= bounds.y { break; }
    token = select(bounds.y - 1u, token + 1u, token + 1u < first_token + p.kept);
  }
}

// A workgroup takes a draft of up to p.most tokens.
#include acceptance
#include fault
#include philox_block
#include search

var<private> lane: u32;
var<private> drafted_row: u32;
var<private> wanted_row: u32;

const TARGET = 0u;
const RESIDUAL = 1u;

fn sums_from(kind: u32, bounds: vec4u) -> vec4f {
  var sums = vec4f();
  for (var id = lane; id < p.vocabulary; id += THREADS) {
    var weight = wanted[wanted_row + id];
    if kind == RESIDUAL { weight = residual_of(drafted[drafted_row + id], weight); }
    sums += select(vec4f(), vec4f(weight), vec4u(p.vocabulary - 1u - id) >= bounds);
  }
  return workgroup_sum(lane, sums);
}

fn run(draft: u32, thread: u32) {
  lane = thread;
  let key = vec2u(keys[p.keys_at + 2u * draft], keys[p.keys_at + 2u * draft + 1u]);
  let size = min(lengths[p.lengths_at + draft], p.most);
  var count = 0u;
  var draws: vec4f;
  loop {
    draws = uniform_of(philox(key, vec4u(positions[p.positions_at + draft] + count, 1u, 0u, 0u)));
    drafted_row = p.drafted_at + (draft * p.most + count) * p.vocabulary;
    wanted_row = p.wanted_at + (draft * (p.most + 1u) + count) * p.vocabulary;
    if count == size { break; }
    let id = tokens[p.tokens_at + draft * p.most + count];
    if !in_range(id, p.vocabulary, p.outside) { break; }
    let chance = chance_of(drafted[drafted_row + u32(id)], wanted[wanted_row + u32(id)]);
    if is_nan(chance) || draws.x >= chance { break; }
    count++;
  }
  var kind = select(TARGET, RESIDUAL, count < size);
  var total = 0.0;
  loop {
    total = sums_from(kind, vec4u()).x;
    if kind == TARGET || total > 0.0 { break; }
    kind = TARGET;
  }
  var token = 0u;
  if total > 0.0 { token = draw_token(kind, draws.y * total); }
  if thread == 0u {
    accepted[p.accepted_at + draft] = i32(count);
    following[p.following_at + draft] = i32(token);
  }
}

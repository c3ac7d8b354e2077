// For many_tokens.wgsl: lists the tokens that chose each layer, in whole tiles that are padded with 2^32 - 1. A layer
// has one tile to spare, so its workgroup need only count the earlier choices. No result depends on the order.
#include fault
#include workgroup

const TILE = 64u;

var<workgroup> listed: atomic<u32>;

fn run(layer: u32, thread: u32) {
  if thread == 0u { atomicStore(&listed, 0u); }
  var counts = vec4f();  // of earlier layers, and of this one
  for (var token = thread; token < p.tokens; token += THREADS) {
    let choice = choices[p.choices_at + token];
    if !in_range(choice, p.layers, p.bad_choice) { continue; }
    counts += vec4f(f32(u32(choice) < layer), f32(u32(choice) == layer), 0.0, 0.0);
  }
  let totals = vec2u(workgroup_sum(thread, counts).xy);
  let begin = (totals.x / TILE + layer) * TILE;
  let end = select((totals.x + totals.y) / TILE + layer + 1u, p.tiles, layer + 1u == p.layers) * TILE;
  for (var i = begin + totals.y + thread; i < end; i += THREADS) { order[p.order_at + i] = 0xffffffffu; }
  for (var token = thread; token < p.tokens; token += THREADS) {
    if u32(choices[p.choices_at + token]) == layer { order[p.order_at + begin + atomicAdd(&listed, 1u)] = token; }
  }
}

// RoPE and the cache write, each optional. A thread takes four values of one head of a query (part 0), a key (1) or a
// value (2). The pools hold p.held pages from p.first on; see kernels/cache.h.
#include fault
#include q8
#include rotation

var<private> part: u32;
var<private> token: u32;
var<private> head: u32;
var<private> width: u32;

fn source(i: u32) -> f32 {
#for s 3
  if part == $su { return x$s[p.x$s_at + token * p.token_step$s + head * p.head_step$s + i]; }
#end
  return 0.0;
}

fn turned(i: u32) -> f32 {
  if i >= width { return 0.0; }
  if part == 2u || i >= 2u * p.pairs { return source(i); }
  return rotated(i, source(i), source(partner_of(i)), f32(positions[p.positions_at + token]) * frequency_of(i));
}

fn turned_quad(quad: u32) -> vec4f {
  var values = vec4f();
  for (var i = 0u; i < 4u; i++) { values[i] = turned(4u * quad + i); }
  return values;
}

// Replaces the bits of `mask`, whose neighbours other threads may be writing.
fn store_bits(word: u32, mask: u32, bits: u32) {
#for s 2
  if part == $su + 1u {
    if mask == 0xffffffffu {
      atomicStore(&pool$s[p.pool$s_at + word], bits);
    } else {
      atomicAnd(&pool$s[p.pool$s_at + word], ~mask);
      atomicOr(&pool$s[p.pool$s_at + word], bits & mask);
    }
  }
#end
}

fn store_quad(slot: u32, quad: u32, values: vec4f) {
  let quads = divide_up(width, 4u);
  let place = slot % 32u;
  let slab = ((slot / 32u - p.first) * p.kv_heads + head) * select(p.slab1, p.slab0, part == 1u);
  let at = slab + select(place * quads + quad, quad * 32u + place, part == 1u);
#if Q8
  var greatest = 0u;
  for (var i = 0u; i < 8u; i++) { greatest = max(greatest, greatest_magnitude(turned_quad(quad / 8u * 8u + i))); }
  let scale = scale_for(greatest);
  store_bits(at, 0xffffffffu, codes_under(scale, values));
  if quad % 8u == 0u {
    store_bits(slab + 32u * quads + 2u * quad + place / 2u, 0xffffu << (place % 2u * 16u), f16_bits(scale) * 0x10001u);
  }
#else
  if p.halves != 0u {
    let halves = f16_quad(values);
    store_bits(2u * at, 0xffffffffu, halves.x);
    store_bits(2u * at + 1u, 0xffffffffu, halves.y);
  } else {
    for (var i = 0u; i < 4u; i++) { store_bits(4u * at + i, 0xffffffffu, bitcast<u32>(values[i])); }
  }
#end
}

fn run(group: u32, thread: u32) {
  token = (group * THREADS + thread) / p.token_quads;
  if token >= p.tokens { return; }
  var rest = (group * THREADS + thread) % p.token_quads;
#for s 3
  if part == $su {
    width = p.width$s;
    let quads = p.heads$s * divide_up(width, 4u);
    if rest >= quads { part++; rest -= quads; }
  }
#end
  head = rest / divide_up(width, 4u);
  let quad = rest % divide_up(width, 4u);
  let values = turned_quad(quad);
  if part == 0u {
    let at = p.y_at + (token * p.heads0 + head) * width + 4u * quad;
    for (var i = 0u; i < min(4u, width - 4u * quad); i++) { y[at + i] = values[i]; }
    return;
  }
  let slot = slots[p.slots_at + token];
  if !in_range(slot, 32u * p.pages, p.outside) { return; }
  if u32(slot) / 32u - p.first < p.held { store_quad(u32(slot), quad, values); }
}

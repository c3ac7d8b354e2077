// For step_attention.wgsl: one head of the token's query (part 0), key (1) and value (2), with their norms and RoPE.
// A thread takes one value in each of ROUNDS rounds, which keeps the way to the first score short.
#include fault
#include rotation

const WIDTH = 4u * QUADS;

var<workgroup> fresh: array<f32, 3u * WIDTH>;

var<private> head: u32;
var<private> kv_head: u32;

fn fresh_quad(part: u32, quad: u32) -> vec4f {
  let at = part * WIDTH + 4u * quad;
  return vec4f(fresh[at], fresh[at + 1u], fresh[at + 2u], fresh[at + 3u]);
}

#for s 3
fn start_of$s() -> u32 { return p.x$s_at + select(kv_head, head, $s == 0) * p.quads; }

fn weighted$s(i: u32) -> f32 {
  let value = x$s[start_of$s() + i / 4u][i % 4u];
#if NORMS
  if p.has_norm$s != 0u { return value * norm$s[p.norm$s_at + i]; }
#end
  return value;
}

fn norm_factor$s() -> f32 {
#if NORMS
  if p.has_norm$s != 0u {
    var squares = 0.0;
    for (var first = 0u; first < p.quads; first += 8u) {
#for q 8
      let quad$q = x$s[start_of$s() + min(first + $qu, p.quads - 1u)];
      squares += select(0.0, dot(quad$q, quad$q), first + $qu < p.quads);
#end
    }
    return inverseSqrt(squares / f32(4u * p.quads) + p.epsilon$s);
  }
#end
  return 1.0;
}
#end

// A value of the query or the key, its partner and its frequency; and the same place of the value's head.
fn load_fresh(index: u32) -> vec4f {
  let i = index % WIDTH;
  if i >= 4u * p.quads || index >= 2u * WIDTH { return vec4f(); }
  if index >= WIDTH { return vec4f(weighted1(i), weighted1(partner_of(i)), frequency_of(i), 0.0); }
  return vec4f(weighted0(i), weighted0(partner_of(i)), frequency_of(i), weighted2(i));
}

fn as_cached(value: f32) -> f32 { return unpack2x16float(f16_bits(value)).x; }

fn stage_fresh(index: u32, loaded: vec4f, position: u32) {
  let turned = rotated(index % WIDTH, loaded.x, loaded.y, f32(position) * loaded.z);
  if index < WIDTH {
    fresh[index] = turned * norm_factor0() * p.score_scale;
    fresh[2u * WIDTH + index] = as_cached(loaded.w * norm_factor2());
  } else if index < 2u * WIDTH {
    fresh[index] = as_cached(turned * norm_factor1());
  }
}

// For 2 QUADS threads.
fn write_fresh(index: u32) {
  let quad = index % QUADS;
  let slot = slots[p.slots_at];
  if !in_range(slot, 32u * p.pages, p.outside) { return; }
  if quad >= p.quads { return; }
  let halves = f16_quad(fresh_quad(1u + index / QUADS, quad));
  let slab = (u32(slot) / 32u * p.kv_heads + kv_head) * 32u * p.quads;
  if index < QUADS {
    pool0[p.pool0_at + slab + quad * 32u + u32(slot) % 32u] = halves;
  } else {
    pool1[p.pool1_at + slab + u32(slot) % 32u * p.quads + quad] = halves;
  }
}

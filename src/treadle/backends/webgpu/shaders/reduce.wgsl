// sum, max and argmax. p.lanes threads share a line. Each holds the bits of a sum, or of a value and its index.
#include bits
#include lines

var<workgroup> shares: array<vec2u, THREADS>;

const NONE = 0xffffffffu;

fn combined(a: vec2u, b: vec2u) -> vec2u {
  let is_integer = p.integers != 0u;
#if SUMS
  return vec2u(select(bitcast<u32>(float_of(a.x) + float_of(b.x)), a.x + b.x, is_integer), 0u);
#else
  let first = ordered_as(is_integer, a.x);
  let second = ordered_as(is_integer, b.x);
  return select(a, b, a.y == NONE || (b.y != NONE && (second > first || (second == first && b.y < a.y))));
#end
}

fn run(group: u32, thread: u32) {
  let line = (group * THREADS + thread) / p.lanes;
  let lane = thread % p.lanes;
  var own = vec2u(0u, NONE);
  if line < p.count {
    let start = places_of(line);
    for (var i = lane; i < p.length; i += p.lanes) { own = combined(own, vec2u(x[p.x_at + places_in(start, i).x], i)); }
  }
  for (var half = p.lanes / 2u; half > 0u; half /= 2u) {
    shares[thread] = own;
    workgroupBarrier();
    if lane < half { own = combined(own, shares[thread + half]); }
    workgroupBarrier();
  }
  if line < p.count && lane == 0u { y[p.y_at + line] = select(own.x, own.y, p.gives_index != 0u); }
}

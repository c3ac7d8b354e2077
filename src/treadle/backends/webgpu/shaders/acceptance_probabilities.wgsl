#include acceptance
#include walk

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let places = places_of(i);
  let both = vec2f(drafted[p.drafted_at + places.x], wanted[p.wanted_at + places.y]);
  chances[p.chances_at + i] = chance_of(both.x, both.y);
  residual[p.residual_at + i] = residual_of(both.x, both.y);
}

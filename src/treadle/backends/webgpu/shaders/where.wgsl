#include bits
#include walk

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let places = places_of(i);
  let at = p.condition_at + places.x;
  y[p.y_at + i] = select(b[p.b_at + places.z], a[p.a_at + places.y], part_of(condition[at / 4u], at, 1u) != 0u);
}

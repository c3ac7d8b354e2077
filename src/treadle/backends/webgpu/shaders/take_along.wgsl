#include fault
#include lines

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i / p.length >= p.count { return; }
  let start = places_of(i / p.length);
  let index = indices[p.indices_at + places_in(start, i % p.length).x];
  if in_range(index, p.size, p.outside) { y[p.y_at + i] = x[p.x_at + places_in(start, u32(index)).y]; }
}

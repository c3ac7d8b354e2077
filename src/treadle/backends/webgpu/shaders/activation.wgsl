#include functions
#include walk

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let places = places_of(i);
  var value = activate(p.activation, x[p.x_at + places.x]);
  if p.has_up != 0u { value *= up[p.up_at + places.y]; }
  y[p.y_at + i] = value;
}

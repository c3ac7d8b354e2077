// p.lanes threads share out the places of a line, so that one of them sees every repeat of an index, in order.
#include lines

fn run(group: u32, thread: u32) {
  let line = (group * THREADS + thread) / p.lanes;
  if line >= p.count || bad[p.bad_at] != 0u { return; }
  let start = places_of(line);
  for (var i = p.begin; i < p.end; i++) {
    let places = places_in(start, i);
    let index = indices[p.indices_at + places.x];
    if index % p.lanes != thread % p.lanes { continue; }
    let at = p.y_at + line * p.size + index;
    var bits = x[p.x_at + places.y];
    if p.adds != 0u { bits = select(bitcast<u32>(float_of(y[at]) + float_of(bits)), y[at] + bits, p.integers != 0u); }
    y[at] = bits;
  }
}

#include lines

fn run(group: u32, thread: u32) {
  let line = group * THREADS + thread;
  if line >= p.count { return; }
  let start = places_of(line);
  var tokens = 1.0;
  for (var i = p.length; i > 0u; i--) { tokens = tokens * rates[p.rates_at + places_in(start, i - 1u).x] + 1.0; }
  y[p.y_at + line] = tokens;
}

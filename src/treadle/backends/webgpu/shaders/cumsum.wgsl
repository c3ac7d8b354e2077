// A workgroup takes a line, and each thread a run of it.
#include lines

var<workgroup> totals: array<u32, THREADS>;

fn plus(a: u32, b: u32) -> u32 { return select(bitcast<u32>(float_of(a) + float_of(b)), a + b, p.integers != 0u); }

fn run(line: u32, thread: u32) {
  let start = places_of(line);
  let begin = thread * divide_up(p.length, THREADS);
  let end = min(begin + divide_up(p.length, THREADS), p.length);
  var total = 0u;
  for (var i = begin; i < end; i++) { total = plus(total, x[p.x_at + places_in(start, i).x]); }
  totals[thread] = total;
  workgroupBarrier();
  total = 0u;
  for (var earlier = 0u; earlier < select(0u, thread, begin < end); earlier++) { total = plus(total, totals[earlier]); }
  var own = 0u;
  for (var i = begin; i < end; i++) {
    own = plus(own, x[p.x_at + places_in(start, i).x]);
    y[p.y_at + line * p.length + i] = plus(total, own);
  }
}

// `x` holds p.held rows from p.first on. A thread moves one unit of p.bytes.
#include fault
#include store_part

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let index = indices[p.indices_at + i / p.row_units];
  if !in_range(index, p.rows, p.outside) || u32(index) - p.first >= p.held { return; }
  let at = p.x_at + (u32(index) - p.first) * p.row_step + i % p.row_units * p.bytes;
  store_part(p.y_at + i * p.bytes, p.bytes, part_of(x[at / 4u], at, p.bytes));
}

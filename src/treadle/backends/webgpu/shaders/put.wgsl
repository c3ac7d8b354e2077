// `y` holds p.held rows from p.first on. A workgroup moves a slice of a row, unless a later row has the same index or
// any index is bad.
#include fault
#include store_part

var<workgroup> objections: atomic<u32>;

fn run(group: u32, thread: u32) {
  let slices = divide_up(p.row_units, p.slice_units);
  let row = group / slices;
  let index = indices[p.indices_at + row];
  if thread == 0u { atomicStore(&objections, 0u); }  // lavapipe 22 does not zero workgroup memory
  workgroupBarrier();
  for (var i = thread; i < p.count; i += THREADS) {
    let other = indices[p.indices_at + i];
    if !in_range(other, p.rows, p.outside) || (i > row && other == index) { atomicStore(&objections, 1u); }
  }
  workgroupBarrier();
  let place = u32(index) - p.first;
  if atomicLoad(&objections) != 0u || place >= p.held { return; }
  let begin = group % slices * p.slice_units;
  for (var unit = begin + thread; unit < min(begin + p.slice_units, p.row_units); unit += THREADS) {
    let at = p.x_at + (row * p.row_units + unit) * p.bytes;
    store_part(p.y_at + (place * p.row_units + unit) * p.bytes, p.bytes, part_of(x[at / 4u], at, p.bytes));
  }
}

// Sets the word `bad`, which was 0, if any index is outside its range.
#include fault
#include walk

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  if !in_range(indices[p.indices_at + places_of(i).x], p.size, p.outside) { atomicStore(&bad[p.bad_at], 1u); }
}

#include lines

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  let id = i % p.length;
  if i / p.length >= p.count { return; }
  let start = places_of(i / p.length);
  let word = masks[p.masks_at + places_in(start, id / 32u).y];
  y[p.y_at + i] = select(p.masked, logits[p.logits_at + places_in(start, id).x], ((word >> (id % 32u)) & 1u) != 0u);
}

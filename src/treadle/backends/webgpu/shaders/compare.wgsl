// The ops of Binary that give booleans, from `equal` on. A thread makes the four of one word.
#include bits
#include walk

fn holds(i: u32) -> bool {
  let at = vec2u(p.a_at, p.b_at) + places_of(i).xy * p.bytes;
  let first = part_of(a[at.x / 4u], at.x, p.bytes);
  let second = part_of(b[at.y / 4u], at.y, p.bytes);
  let is_integer = p.integers != 0u;
  let left = ordered_as(is_integer, first);
  let right = ordered_as(is_integer, second);
  let are_numbers = is_integer || max(left, right) != 0xffffffffu;
  switch p.operation {
    case 0u: { return are_numbers && left == right; }
    case 1u: { return are_numbers && left < right; }
    case 2u: { return are_numbers && left <= right; }
    case 3u: { return first != 0u && second != 0u; }
    default: { return first != 0u || second != 0u; }
  }
}

fn run(group: u32, thread: u32) {
  let first = 4u * (group * THREADS + thread);
  var word = 0u;
  for (var i = first; i < min(first + 4u, p.count); i++) { word |= u32(holds(i)) << (i % 4u * 8u); }
  if first < p.count { y[(p.y_at + first) / 4u] = word; }
}

// One round of a merge sort, in which a thread finds the place of one value. The first round sorts runs of p.sorted by
// counting. Each later one merges two such runs of `earlier`, by a binary search in the other.
#include bits
#include lines

fn key_of(start: vec3u, index: u32) -> u32 {
  return ordered_as(p.integers != 0u, x[p.x_at + places_in(start, index).x]) ^ p.flip;
}

fn precedes(start: vec3u, other: u32, key: u32, index: u32) -> bool {
  let other_key = key_of(start, other);
  return other_key < key || (other_key == key && other < index);
}

fn run(group: u32, thread: u32) {
  let line = (group * THREADS + thread) / p.length;
  let place = (group * THREADS + thread) % p.length;
  if line >= p.count { return; }
  let start = places_of(line);
  let own_run = place / p.sorted * p.sorted;
  var index = place;
  var rank = own_run;
  if p.has_earlier == 0u {
    let key = key_of(start, index);
    for (var i = own_run; i < min(own_run + p.sorted, p.length); i++) { rank += u32(precedes(start, i, key, index)); }
  } else {
    let order = p.earlier_at + line * p.length;
    index = earlier[order + place];
    let key = key_of(start, index);
    let other_run = own_run ^ p.sorted;
    var low = other_run;
    var high = min(other_run + p.sorted, p.length);
    while low < high {
      let middle = (low + high) / 2u;
      if precedes(start, earlier[order + middle], key, index) { low = middle + 1u; } else { high = middle; }
    }
    rank = min(own_run, other_run) + (place - own_run) + (low - other_run);
  }
  y[p.y_at + line * p.length + rank] = index;
}

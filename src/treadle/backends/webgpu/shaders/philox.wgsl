#include philox_block

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let key = p.keys_at + 2u * i;
  let at = p.counters_at + 4u * i;
  let counter = vec4u(counters[at], counters[at + 1u], counters[at + 2u], counters[at + 3u]);
  let bits = philox(vec2u(keys[key], keys[key + 1u]), counter);
  words[p.words_at + i] = bits;
  draws[p.draws_at + i] = uniform_of(bits);
}

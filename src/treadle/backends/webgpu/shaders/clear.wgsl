fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i < p.count { y[p.y_at + i] = 0u; }
}

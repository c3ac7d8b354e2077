// The pool holds p.held pages from p.first on. A thread expands four values.
#include fault
#include pools

fn run(group: u32, thread: u32) {
  let quads = divide_up(p.width, 4u);
  let line = (group * THREADS + thread) / quads;
  let quad = (group * THREADS + thread) % quads;
  if line >= p.lines { return; }
  let row_head = line / 32u / p.table_pages;
  let page = pages[p.pages_at + row_head / p.kv_heads * p.table_pages + line / 32u % p.table_pages];
  if !in_range(page, p.pool_pages, p.bad_page) || u32(page) - p.first >= p.held { return; }
  let values = load0((u32(page) - p.first) * p.kv_heads + row_head % p.kv_heads, line % 32u, quad);
  for (var i = 0u; i < min(4u, p.width - 4u * quad); i++) { y[p.y_at + line * p.width + 4u * quad + i] = values[i]; }
}

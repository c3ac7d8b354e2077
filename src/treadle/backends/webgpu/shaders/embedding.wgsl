// weights0 holds p.held rows from p.first on. A thread expands four values.
#include fault
#include weights

fn run(group: u32, thread: u32) {
  let quads = divide_up(p.width, 4u);
  let token = (group * THREADS + thread) / quads;
  let quad = (group * THREADS + thread) % quads;
  if token >= p.tokens { return; }
  let id = ids[p.ids_at + token];
  if !in_range(id, p.rows, p.outside) || u32(id) - p.first >= p.held { return; }
  let values = weight_quad(u32(id) - p.first, quad);
#for i 4
  if 4u * quad + $iu < p.width { y[p.y_at + token * p.width + 4u * quad + $iu] = values[$i]; }
#end
}

// Joins the parts that an attention left, in order. A thread takes one value, and loads eight parts at once.

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let first = i / p.value_width * p.parts;
  let last = first + p.parts - 1u;
  let place = p.x_at + i % p.value_width;
  var greatest = LOWEST;
  var total = 0.0;
  var sum = 0.0;
  for (var line = first; line <= last; line += 8u) {
    var raised = greatest;
#for u 8
    let line$u = min(line + $uu, last);
    let own$u = vec2f(totals[p.totals_at + 2u * line$u], totals[p.totals_at + 2u * line$u + 1u]);
    let value$u = x[place + line$u * p.value_width];
    raised = max(raised, own$u.x);
#end
    total *= exp(greatest - raised);
    sum *= exp(greatest - raised);
    greatest = raised;
#for u 8
    if line + $uu <= last {
      let weight = own$u.y * exp(own$u.x - greatest);
      total += weight;
      sum += weight * value$u;
    }
#end
  }
  y[p.y_at + i] = sum / total;
}

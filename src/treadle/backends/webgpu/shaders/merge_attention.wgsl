// Joins the parts that paged_attention.wgsl left, in order. A thread takes one value.

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let first = i / p.value_width * p.parts;
  var greatest = LOWEST;
  var total = 0.0;
  var sum = 0.0;
  for (var line = first; line < first + p.parts; line++) {
    let own = vec2f(totals[p.totals_at + 2u * line], totals[p.totals_at + 2u * line + 1u]);
    let value = x[p.x_at + line * p.value_width + i % p.value_width];
    let raised = max(greatest, own.x);
    let decay = exp(greatest - raised);
    let weight = own.y * exp(own.x - raised);
    total = total * decay + weight;
    sum = sum * decay + weight * value;
    greatest = raised;
  }
  y[p.y_at + i] = sum / total;
}

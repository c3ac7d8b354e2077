// The weighted sum of each token's p.chosen rows of `x`, plus the residual.

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  var sum = 0.0;
  for (var row = i / p.width * p.chosen; row < (i / p.width + 1u) * p.chosen; row++) {
    sum += weights[p.weights_at + row] * x[p.x_at + row * p.width + i % p.width];
  }
  if p.has_residual != 0u { sum += residual[p.residual_at + i]; }
  y[p.y_at + i] = sum;
}

// A workgroup takes a row.
#include lines
#include workgroup

fn run(line: u32, thread: u32) {
  let first = p.x_at + places_of(line).x;
  var mean = 0.0;
  if p.centered != 0u {
    for (var i = thread; i < p.length; i += THREADS) { mean += x[first + i * p.step0]; }
    mean = workgroup_sum(thread, vec4f(mean)).x / f32(p.length);
  }
  var squares = 0.0;
  for (var i = thread; i < p.length; i += THREADS) {
    let value = x[first + i * p.step0] - mean;
    squares += value * value;
  }
  let factor = inverseSqrt(workgroup_sum(thread, vec4f(squares)).x / f32(p.length) + p.epsilon);
  for (var i = thread; i < p.length; i += THREADS) {
    var value = (x[first + i * p.step0] - mean) * factor * weight[p.weight_at + i];
    if p.has_bias != 0u { value += bias[p.bias_at + i]; }
    y[p.y_at + line * p.length + i] = value;
  }
}

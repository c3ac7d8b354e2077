// What the device does at best: reading memory, f32 multiply-adds, or products of packed int8.

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
#if READS
  var all = vec4u();
#for u 8
  all |= x[p.x_at + (8u * group + $uu) * THREADS + thread];
#end
  if any(all != vec4u()) { y[p.y_at] = all.x; }
#else
#for u 8
  var chain$u = vec4f(f32(i)) + vec4f(0.0, 1.0, 2.0, 3.0) * f32($u + 1);
  var integers$u = vec4i(chain$u);
#end
  for (var turn = 0u; turn < p.turns; turn++) {
#for r 4
#for u 8
#if INT8
#for j 4
    integers$u[$j] += dot4I8Packed(u32(integers$u[$j]), turn);
#end
#else
    chain$u = fma(chain$u, vec4f(p.factor), vec4f(p.factor));
#end
#end
#end
  }
#for u 8
  if dot(chain$u, vec4f(integers$u)) == -0.5 { y[p.y_at] = i; }
#end
#end
}

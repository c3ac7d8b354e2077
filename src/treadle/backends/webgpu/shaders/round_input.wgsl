// For many_tokens.wgsl: each 32 values become two vectors of codes, and one of the scale and each half's scaled sum.
#include q8

fn run(group: u32, thread: u32) {
  let unit = group * THREADS + thread;
  if unit >= p.count { return; }
  var greatest = 0u;
#for q 8
  let values$q = x[p.x_at + 8u * unit + $qu];
  greatest = max(greatest, greatest_magnitude(values$q));
#end
  let scale = scale_for(greatest);
  var codes = array<vec4u, 2>();
  var sums = vec2i();
#for q 8
  codes[$q / 4][$q % 4] = codes_under(scale, values$q);
  sums[$q / 4] += dot4I8Packed(codes[$q / 4][$q % 4], 0x01010101u);
#end
  y[p.y_at + 3u * unit] = codes[0];
  y[p.y_at + 3u * unit + 1u] = codes[1];
  y[p.y_at + 3u * unit + 2u] = bitcast<vec4u>(scale * vec4f(1.0, vec2f(sums), 0.0));
}

// f32 to q8_0, as files store it. A thread makes a block.
#include fault
#include q8
#include store_part

fn run(group: u32, thread: u32) {
  let block = group * THREADS + thread;
  if block >= p.count { return; }
  let first = p.x_at + 8u * block;
  var greatest = 0u;
  for (var quad = 0u; quad < 8u; quad++) { greatest = max(greatest, greatest_magnitude(x[first + quad])); }
  let scale = scale_for(greatest);
  if (f16_bits(scale) & 0x7c00u) == 0x7c00u { report(p.too_large, i32(block), 0u); }
  let at = p.y_at + 34u * block;
  store_part(at, 2u, f16_bits(scale));
  for (var pair = 0u; pair < 16u; pair++) {
    store_part(at + 2u + 2u * pair, 2u, codes_under(scale, x[first + pair / 2u]) >> (pair % 2u * 16u));
  }
}

// The rows of p.width that a product multiplies. Where that is no multiple of four, `x` is bound as single values.

fn input_quad(token: u32, quad: u32) -> vec4f {
  var values = vec4f();
#if RAGGED
#for i 4
  if 4u * quad + $iu < p.width { values[$i] = x[p.x_at + token * p.width + 4u * quad + $iu]; }
#end
#else
  if 4u * quad < p.width { values = x[p.x_at + token * (p.width / 4u) + quad]; }
#end
  return values;
}

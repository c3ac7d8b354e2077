// `x` times the p.held rows of weights0, plus `earlier`. A row of `x` has p.x_step values.
#include float_tile
#include weights

var<private> corner: vec2u;  // a token and a column

fn left_quad(token: u32, quad: u32) -> vec4f {
  let first = p.x_at + min(corner.x + token, p.tokens - 1u) * p.x_step + 4u * quad;
  var values = vec4f();
#for i 4
  if 4u * quad + $iu < p.held { values[$i] = x[first + $iu]; }
#end
  return values;
}

fn right_quad(column: u32, quad: u32) -> vec4f {
  let place = min(corner.y + column, p.width - 1u);
  var values = vec4f();
  for (var i = 0u; i < 4u && 4u * quad + i < p.held; i++) {
    values[i] = weight_quad(4u * quad + i, place / 4u)[place % 4u];
  }
  return values;
}

fn store(token: u32, column: u32, product: f32) {
  let place = corner + vec2u(token, column);
  if place.x >= p.tokens || place.y >= p.width { return; }
  var value = product;
  if p.has_earlier != 0u { value += earlier[p.earlier_at + place.x * p.width + place.y]; }
  y[p.y_at + place.x * p.width + place.y] = value;
}

fn run(group: u32, thread: u32) {
  let token_tiles = divide_up(p.tokens, TILE);
  corner = TILE * vec2u(group % token_tiles, group / token_tiles);
  multiply_tile(thread, p.held);
}

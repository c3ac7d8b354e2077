// A linear layer for tiles of 64 tokens and 64 rows of weights, with the activation, the gate and the residual. For a
// stack of layers, `order` lists the tokens of each tile.
#include gating
#include q8
#include tile
#include weights

var<private> corner: vec2u;  // a token and a row
// From a row of the result to that of the weights, of which this dispatch holds those from p.first on.
var<private> shift: u32;

fn token_at(index: u32) -> u32 {
  if p.has_order != 0u { return order[p.order_at + corner.x + index]; }
  return corner.x + index;
}

// A line outside the result repeats one within.
fn input_row(index: u32) -> u32 { return min(token_at(index), p.tokens - 1u) / p.repeats; }
fn weight_row(index: u32) -> u32 { return min(corner.y + index + shift, p.held - 1u); }

// If gated, `y` holds the gate's results.
fn store(token_index: u32, row_index: u32, product: f32) {
  let token = token_at(token_index);
  let row = corner.y + row_index;
  if token >= p.tokens || row >= p.rows || row + shift >= p.held { return; }
  let at = token * p.pitch + row;
  var value = product;
  if p.has_bias != 0u { value += bias[p.bias_at + row + shift]; }
  if p.activates != 0u { value = activated(value); }
  if p.gated != 0u { value = as_partner(value) * y[p.y_at + at]; }
  if p.has_residual != 0u { value += residual[p.residual_at + at]; }
  y[p.y_at + at] = value;
}

#if INT8
// Four units of each line at a time, in three planes: two of codes and one of scales. Unit u of line i is at 66 u + i.
const PLANE = 264u;
var<workgroup> left_tile: array<vec4u, 3u * PLANE>;
var<workgroup> right_tile: array<vec4u, 3u * PLANE>;

fn stage(thread: u32, first: u32) {
  let at = thread % 4u * 66u + thread / 4u;
  let index = min(first + thread % 4u, p.units - 1u);
  let rounded = p.x_at + 3u * (input_row(thread / 4u) * p.units + index);
  let unit = load_unit0(weight_row(thread / 4u), index, 0u);
#for i 3
  left_tile[$iu * PLANE + at] = x[rounded + $iu];
#end
#for h 2
  right_tile[$hu * PLANE + at] = vec4u(codes_of0(unit, 4u * $hu), codes_of0(unit, 4u * $hu + 1u),
                                       codes_of0(unit, 4u * $hu + 2u), codes_of0(unit, 4u * $hu + 3u));
#end
  right_tile[2u * PLANE + at] = bitcast<vec4u>(scales_of0(unit));
}

struct Staged {
  low: vec4u,
  high: vec4u,
  scales: vec4f,
}

fn product_of(left: Staged, right: Staged) -> f32 {
  let low = dot16(left.low, right.low);
  let high = dot16(left.high, right.high);
#if HALF_GROUPS0
  var product = left.scales.x * (f32(low) * right.scales.x + f32(high) * right.scales.y);
#else
  var product = left.scales.x * right.scales.x * f32(low + high);
#end
#if AFFINE0
  product -= dot(left.scales.yz, right.scales.zw);
#end
  return product;
}

fn multiply_tile(thread: u32, inner: u32) {
  var totals = mat4x4f();
  for (var first = 0u; first < p.units; first += 4u) {
    stage(thread, first);
    workgroupBarrier();
    for (var at = 0u; at < 66u * min(4u, p.units - first); at += 66u) {
#for j 4
      let column$j = at + thread % 16u + 16u * $ju;
      let right$j = Staged(right_tile[column$j], right_tile[PLANE + column$j],
                           bitcast<vec4f>(right_tile[2u * PLANE + column$j]));
#end
#for i 4
      let row$i = at + thread / 16u + 16u * $iu;
      let left$i = Staged(left_tile[row$i], left_tile[PLANE + row$i], bitcast<vec4f>(left_tile[2u * PLANE + row$i]));
      totals[$i] += vec4f(product_of(left$i, right0), product_of(left$i, right1), product_of(left$i, right2),
                          product_of(left$i, right3));
#end
    }
    workgroupBarrier();
  }
  store_tile(thread, totals);
}
#else
#include float_tile
#include input

fn left_quad(token: u32, quad: u32) -> vec4f { return input_quad(input_row(token), quad); }

fn right_quad(row: u32, quad: u32) -> vec4f {
  if 4u * quad >= p.width { return vec4f(); }
  return weight_quad(weight_row(row), quad);
}
#end

fn run(group: u32, thread: u32) {
  corner = TILE * vec2u(group % p.token_tiles, group / p.token_tiles);
  if p.has_order != 0u {
    if token_at(0u) >= p.tokens { return; }
    shift = u32(choices[p.choices_at + token_at(0u)]) * p.rows - p.first;
    if corner.y + shift + TILE >= p.held + TILE { return; }
  }
  multiply_tile(thread, p.width);
}

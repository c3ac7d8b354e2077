// f32 matrices of any strides. The walk is over the batch.
#include walk

var<private> batch: u32;
var<private> starts: vec3u;
var<private> corner: vec2u;

fn left_value(row: u32, k: u32) -> f32 { return a[p.a_at + starts.x + row * p.a_down + k * p.a_across]; }
fn right_value(column: u32, k: u32) -> f32 { return b[p.b_at + starts.y + k * p.b_down + column * p.b_across]; }

fn store(row: u32, column: u32, value: f32) {
  let place = corner + vec2u(row, column);
  if place.x < p.rows && place.y < p.columns { y[p.y_at + (batch * p.rows + place.x) * p.columns + place.y] = value; }
}

#if TILED
#include float_tile

fn left_quad(row: u32, quad: u32) -> vec4f {
  let k = 4u * quad + vec4u(0u, 1u, 2u, 3u);
  let safe = min(k, vec4u(p.inner - 1u));
  let i = min(corner.x + row, p.rows - 1u);
  let values = vec4f(left_value(i, safe.x), left_value(i, safe.y), left_value(i, safe.z), left_value(i, safe.w));
  return select(vec4f(), values, k == safe);
}

fn right_quad(column: u32, quad: u32) -> vec4f {
  let k = 4u * quad + vec4u(0u, 1u, 2u, 3u);
  let safe = min(k, vec4u(p.inner - 1u));
  let i = min(corner.y + column, p.columns - 1u);
  let values = vec4f(right_value(i, safe.x), right_value(i, safe.y), right_value(i, safe.z), right_value(i, safe.w));
  return select(vec4f(), values, k == safe);
}

fn run(group: u32, thread: u32) {
  let tiles = vec2u(divide_up(p.rows, TILE), divide_up(p.columns, TILE));
  batch = group / tiles.x / tiles.y;
  starts = places_of(batch);
  corner = TILE * vec2u(group % tiles.x, group / tiles.x % tiles.y);
  multiply_tile(thread, p.inner);
}
#else
// For a result too narrow to fill tiles, a thread takes one value.
fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  batch = i / p.columns / p.rows;
  if batch >= p.count { return; }
  starts = places_of(batch);
  let row = i / p.columns % p.rows;
  var total = 0.0;
  for (var k = 0u; k < p.inner; k++) { total += left_value(row, k) * right_value(i % p.columns, k); }
  store(row, i % p.columns, total);
}
#end

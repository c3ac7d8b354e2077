// p.operation is in the order of Binary.
#include fault
#include rounded
#include walk

#if INTEGERS
fn apply(a: i32, b: i32) -> i32 {
  switch p.operation {
    case 0u: { return a + b; }
    case 1u: { return a - b; }
    case 2u: { return a * b; }
    case 3u: { return max(a, b); }
    case 4u: { return min(a, b); }
    default: {}
  }
  if b == 0 { report(p.by_zero, a, 0u); }
  // From the magnitudes, since drivers differ over negative remainders.
  let whole = i32(u32(abs(a)) / u32(abs(b)));
  let quotient = select(whole, -whole - i32(-whole * b != a), (a < 0) != (b < 0));
  return select(a - b * quotient, quotient, p.operation == 6u);
}
#else
fn apply(a: f32, b: f32) -> f32 {
  switch p.operation {
    case 0u: { return a + b; }
    case 1u: { return a - b; }
    case 2u: { return a * b; }
    case 5u: { return rounded_quotient(a, b); }
    default: { return select(select(min(a, b), max(a, b), p.operation == 3u), a + b, is_nan(a) || is_nan(b)); }
  }
}
#end

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count { return; }
  let places = places_of(i);
  y[p.y_at + i] = apply(a[p.a_at + places.x], b[p.b_at + places.y]);
}

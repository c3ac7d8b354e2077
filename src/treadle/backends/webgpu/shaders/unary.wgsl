#include functions
#include rounded
#include walk

// In the order of Unary.
fn apply(x: f32) -> f32 {
  switch FUNCTION {
    case 0u: { return exact_exp(x); }
    case 1u: { return exact_log(x); }
    case 2u: { return select(rounded_root(x), float_of(NAN_BITS), x < 0.0); }
    case 3u: { return exact_tanh(x); }
    case 4u: { return exact_erf(x); }
    case 5u: { return cosine_and_sine(x).y; }
    default: { return cosine_and_sine(x).x; }
  }
}

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i < p.count { y[p.y_at + i] = apply(x[p.x_at + places_of(i).x]); }
}

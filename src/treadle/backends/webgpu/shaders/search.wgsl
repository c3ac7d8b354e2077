// Searches over a row of p.vocabulary tokens. The including shader gives `sums_from(kind, bounds)`: for four bounds, a
// sum over the tokens whose order is at least the bound. Sums run in one order, so more tokens never give less.
#include workgroup

// The greatest bound up to `most` whose sum is at least `goal`, given that the sum from `least` is.
fn search(kind: u32, goal: f32, least: u32, most: u32) -> u32 {
  var low = least;
  var high = most;
  while low < high {
    let gap = (high - low) / 5u + 1u;
    let bounds = low + min(gap * vec4u(1u, 2u, 3u, 4u), vec4u(high - low));
    let enough = sums_from(kind, bounds) >= vec4f(goal);
#for i 4
    if enough[$i] { low = bounds[$i]; } else { high = min(high, bounds[$i] - 1u); }
#end
  }
  return low;
}

// The first token at which the running sum exceeds `share`, for a kind in which the first id has the greatest order.
fn draw_token(kind: u32, share: f32) -> u32 {
  let next_float = float_of(max(bitcast<u32>(share) + 1u, 0x800000u));  // but no subnormal one
  return p.vocabulary - 1u - search(kind, next_float, 0u, p.vocabulary - 1u);
}

// The start of every shader. Groups are numbered in one dimension, and laid over two to stay within the limit.

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
  let group = id.y * p.groups_across + id.x;
  if group < p.groups { run(group, thread); }
#if CUTS_LOOPS
  // Once a thread has used up its turns, every loop ends after one.
  var turns = 0u;
  while turns <= min(p.groups, 1u) { turns++; }
  if turns < 2u { report(p.cut_short, 0, 0u); }
#end
}

#if CUTS_LOOPS
#include fault
#end

const INFINITY_BITS = 0x7f800000u;
const NAN_BITS = 0x7fc00000u;
const LOWEST = -3.4028234e38f;

fn float_of(bits: u32) -> f32 { return bitcast<f32>(bits); }

// A compiler may assume that no float is NaN, so these look at the bits.
fn magnitude_bits(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn is_nan(x: f32) -> bool { return magnitude_bits(x) > INFINITY_BITS; }
fn is_finite(x: f32) -> bool { return magnitude_bits(x) < INFINITY_BITS; }

fn divide_up(count: u32, size: u32) -> u32 { return (count + size - 1u) / size; }

// Reads the POOLS pools that `CachePiece::bind_for_reading` binds. See kernels/cache.h.
#include bits

#for s POOLS
fn load$s(slab: u32, place: u32, quad: u32) -> vec4f {
  let start = slab * p.slab$s;
  let stored = pool$s[start + place * p.place_step$s + quad * p.quad_step$s];
#if Q8
  let scales = unpack2x16float(pool$s[start + p.scales$s + quad / 8u * 16u + place / 2u]);
  return scales[place % 2u] * vec4f(signed_bytes(stored));
#else
#if PACKED_HALVES
  return vec4f(unpack2x16float(stored.x), unpack2x16float(stored.y));
#else
  return vec4f(stored);
#end
#end
}
#end

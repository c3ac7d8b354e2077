#include bits

// Writes 1, 2 or 4 bytes of `y`, an array of atomic words, whose other bytes other threads may be writing.
fn store_part(at: u32, bytes: u32, value: u32) {
  if bytes == 4u {
    atomicStore(&y[at / 4u], value);
  } else {
    atomicAnd(&y[at / 4u], ~(mask_of(bytes) << (at % 4u * 8u)));
    atomicOr(&y[at / 4u], (value & mask_of(bytes)) << (at % 4u * 8u));
  }
}

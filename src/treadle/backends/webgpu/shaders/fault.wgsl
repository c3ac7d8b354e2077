// The greatest code stays, with the values of the first thread that gave it.
fn report(code: u32, value: i32, limit: u32) {
  if atomicMax(&faults[0], code) < code {
    atomicStore(&faults[1], u32(value));
    atomicStore(&faults[2], limit);
  }
}

fn in_range(index: i32, size: u32, code: u32) -> bool {
  if u32(index) >= size { report(code, index, size); }
  return u32(index) < size;
}

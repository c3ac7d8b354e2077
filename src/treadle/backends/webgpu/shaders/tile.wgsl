// A tile of 64 by 64 results for a workgroup of 256, of which each thread holds 4 by 4 that lie 16 apart. The including
// shader gives `store(row, column, value)`, which ignores a place outside the result.

const TILE = 64u;

// Element j of totals[i] is row thread / 16 + 16 i, column thread % 16 + 16 j.
fn store_tile(thread: u32, totals: mat4x4f) {
  var rest = totals;
  for (var i = 0u; i < 16u; i++) {
    store(thread / 16u + i / 4u * 16u, thread % 16u + i % 4u * 16u, rest[i / 4u][i % 4u]);
  }
}

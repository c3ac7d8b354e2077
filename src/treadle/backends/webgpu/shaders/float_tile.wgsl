// The product of two matrices in f32, 32 values of the inner dimension at a time. The including shader gives
// `left_quad(row, quad)` and `right_quad(column, quad)`, which are 0 past the end of that dimension.
#include tile

// Quad q of line i lies at 65 q + i, so that neither writes nor reads meet in a bank.
var<workgroup> left_tile: array<vec4f, 520>;
#if HALF_TILE
alias RightQuad = vec4<f16>;
#else
alias RightQuad = vec4f;
#end
var<workgroup> right_tile: array<RightQuad, 520>;

fn multiply_tile(thread: u32, inner: u32) {
  var totals = mat4x4f();
  for (var first = 0u; 4u * first < inner; first += 8u) {
    for (var i = thread; i < 8u * TILE; i += THREADS) {
      left_tile[i % 8u * 65u + i / 8u] = left_quad(i / 8u, first + i % 8u);
      right_tile[i % 8u * 65u + i / 8u] = RightQuad(right_quad(i / 8u, first + i % 8u));
    }
    workgroupBarrier();
    for (var at = 0u; at < 520u; at += 130u) {
#for q 2
      {
#for j 4
        let right$j = vec4f(right_tile[at + $qu * 65u + thread % 16u + 16u * $ju]);
#end
        let columns = transpose(mat4x4f(right0, right1, right2, right3));
#for i 4
        let left$i = left_tile[at + $qu * 65u + thread / 16u + 16u * $iu];
#for k 4
        totals[$i] = fma(vec4f(left$i[$k]), columns[$k], totals[$i]);
#end
#end
      }
#end
    }
    workgroupBarrier();
  }
  store_tile(thread, totals);
}

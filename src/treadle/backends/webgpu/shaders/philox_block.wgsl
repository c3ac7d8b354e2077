#include bits

// Philox4x32-10.
fn philox(first_key: vec2u, counter: vec4u) -> vec4u {
  var key = first_key;
  var x = counter;
  for (var i = 0u; i < 10u; i++) {
    x = vec4u(multiply_high(0xcd9e8d57u, x.z) ^ x.y ^ key.x, 0xcd9e8d57u * x.z,
              multiply_high(0xd2511f53u, x.x) ^ x.w ^ key.y, 0xd2511f53u * x.x);
    key += vec2u(0x9e3779b9u, 0xbb67ae85u);
  }
  return x;
}

fn uniform_of(bits: vec4u) -> vec4f { return vec4f(bits >> vec4u(8u)) * 0x1p-24f; }

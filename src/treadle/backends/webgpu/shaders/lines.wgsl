#include walk

// `start` is `places_of(line)`. See Dispatch::lines.
fn places_in(start: vec3u, index: u32) -> vec3u { return start + index * vec3u(p.step0, p.step1, p.step2); }

// A workgroup takes a token, and ranks its experts and their groups by counting.
#include functions
#include workgroup

var<workgroup> scores: array<f32, MOST_EXPERTS>;
var<workgroup> merits: array<f32, MOST_EXPERTS>;
var<workgroup> group_merits: array<f32, MOST_EXPERTS>;
var<workgroup> ranked: array<u32, MOST_EXPERTS>;

fn beats(merit: f32, index: u32, other_merit: f32, other: u32) -> bool {
  let keys = vec2u(ordered(bitcast<u32>(merit)), ordered(bitcast<u32>(other_merit)));
  return keys.x > keys.y || (keys.x == keys.y && index < other);
}

fn score(token: u32, thread: u32) {
  let first = p.logits_at + token * p.experts;
  var greatest = LOWEST;
  for (var i = thread; i < p.experts; i += THREADS) { greatest = max(greatest, logits[first + i]); }
  greatest = workgroup_max(thread, vec4f(greatest)).x;
  var total = 0.0;
  for (var i = thread; i < p.experts; i += THREADS) {
    scores[i] = select(sigmoid(logits[first + i]), exact_exp(logits[first + i] - greatest), p.softmax != 0u);
    total += scores[i];
  }
  total = workgroup_sum(thread, vec4f(total)).x;
  for (var i = thread; i < p.experts; i += THREADS) {
    if p.softmax != 0u { scores[i] /= total; }
    merits[i] = scores[i];
    if p.has_bias != 0u { merits[i] += bias[p.bias_at + i]; }
  }
  workgroupBarrier();
}

fn keep_best_groups(thread: u32) {
  let size = p.experts / p.group_count;
  for (var group = thread; group < p.group_count; group += THREADS) {
    var best = vec2f(-float_of(INFINITY_BITS));
    for (var i = group * size; i < (group + 1u) * size; i++) {
      if beats(merits[i], 0u, best.y, 0u) { best.y = merits[i]; }
      if beats(best.y, 0u, best.x, 0u) { best = best.yx; }
    }
    group_merits[group] = select(best.x, best.x + best.y, p.group_terms == 2u);
  }
  workgroupBarrier();
  for (var i = thread; i < p.experts; i += THREADS) {
    var rank = 0u;
    for (var other = 0u; other < p.group_count; other++) {
      rank += u32(beats(group_merits[other], other, group_merits[i / size], i / size));
    }
    if rank >= p.chosen_groups { merits[i] = -float_of(INFINITY_BITS); }
  }
  workgroupBarrier();
}

fn run(token: u32, thread: u32) {
  score(token, thread);
  if p.chosen_groups < p.group_count { keep_best_groups(thread); }
  for (var i = thread; i < p.experts; i += THREADS) {
    var rank = 0u;
    for (var other = 0u; other < p.experts; other++) { rank += u32(beats(merits[other], other, merits[i], i)); }
    ranked[rank] = i;
  }
  workgroupBarrier();
  var total = p.epsilon;
  for (var i = 0u; i < p.chosen; i++) { total += scores[ranked[i]]; }
  for (var i = thread; i < p.chosen; i += THREADS) {
    choices[p.choices_at + token * p.chosen + i] = i32(ranked[i]);
    weights[p.weights_at + token * p.chosen + i] = scores[ranked[i]] / select(1.0, total, p.normalizes != 0u) * p.scale;
  }
}

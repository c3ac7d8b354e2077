// "sample", or "token_probabilities" if PROBABILITIES. A workgroup takes a row. Nothing is sorted: each filter is a
// bound that a search finds.
#include functions
#include search

// What a search sums, over the tokens whose order is at least a bound.
const COUNT_BY_LOGIT = 0u;
const WEIGHT_BY_LOGIT = 1u;
const TIES_BY_ID = 2u;  // those at `least_key`. The first id has the greatest order
const WEIGHT_BY_ID = 3u;

var<private> lane: u32;
var<private> first_logit: u32;
var<private> greatest: f32;
var<private> temperature: f32;
// The filters so far.
var<private> least_key: u32;
var<private> last_tie: u32 = 0xffffffffu;
var<private> least_weight: f32;

fn logit_of(id: u32) -> f32 { return logits[first_logit + id * p.step]; }

fn kept_weight(id: u32, logit: f32) -> f32 {
  let key = ordered(bitcast<u32>(logit));
  let weight = exact_exp((logit - greatest) / temperature);
  return select(0.0, weight, (key > least_key || (key == least_key && id <= last_tie)) && weight >= least_weight);
}

fn sums_from(kind: u32, bounds: vec4u) -> vec4f {
  var sums = vec4f();
  for (var id = lane; id < p.vocabulary; id += THREADS) {
    let logit = logit_of(id);
    let key = ordered(bitcast<u32>(logit));
    var amount = f32(kind == COUNT_BY_LOGIT || key == least_key);
    if kind % 2u == 1u { amount = kept_weight(id, logit); }
    sums += select(vec4f(), vec4f(amount), vec4u(select(key, p.vocabulary - 1u - id, kind >= TIES_BY_ID)) >= bounds);
  }
  return workgroup_sum(lane, sums);
}

fn apply_filters(row: u32, lowest: f32) {
  let greatest_key = ordered(bitcast<u32>(greatest));
  least_key = ordered(bitcast<u32>(lowest));
  let k = top_k[p.top_k_at + row];
  if k > 0 && u32(k) < p.vocabulary { least_key = search(COUNT_BY_LOGIT, f32(k), least_key, greatest_key); }
  let share = top_p[p.top_p_at + row];
  if share < 1.0 {
    let wanted = share * sums_from(WEIGHT_BY_LOGIT, vec4u()).x;
    least_key = search(WEIGHT_BY_LOGIT, wanted, least_key, greatest_key);
    let above = sums_from(WEIGHT_BY_LOGIT, least_key + vec4u(0u, 1u, 1u, 1u));
    let ties = sums_from(TIES_BY_ID, vec4u()).x;
    let kept_ties = max(1.0, ceil((wanted - above.y) / (above.x - above.y) * ties));
    if kept_ties < ties { last_tie = p.vocabulary - 1u - search(TIES_BY_ID, kept_ties, 0u, p.vocabulary - 1u); }
  }
  least_weight = min_p[p.min_p_at + row];
}

fn run(row: u32, thread: u32) {
  lane = thread;
  first_logit = p.logits_at + row * p.row_step;
  temperature = temperatures[p.temperatures_at + row];
  var extremes = vec4f(LOWEST, LOWEST, 0.0, 0.0);  // the greatest, the negated least, and whether any is not finite
  var best = thread;
  for (var first = thread; first < p.vocabulary; first += 4u * THREADS) {
#for u 4
    let id$u = min(first + $uu * THREADS, p.vocabulary - 1u);
    let logit$u = logit_of(id$u);
#end
#for u 4
    if logit$u > extremes.x { best = id$u; }
    extremes = max(extremes, vec4f(logit$u, -logit$u, f32(!is_finite(logit$u)), 0.0));
#end
  }
  let whole = workgroup_max(thread, extremes);
  greatest = whole.x;
  let is_sound = whole.z == 0.0;
  var token = u32(-workgroup_max(thread, vec4f(select(LOWEST, -f32(best), extremes.x == greatest))).x);
  var total = 1.0;
  let is_drawn = is_sound && temperature > 0.0;
  if is_drawn {
    apply_filters(row, -whole.y);
    total = sums_from(WEIGHT_BY_ID, vec4u()).x;
  }
#if PROBABILITIES
  for (var id = thread; id < p.vocabulary; id += THREADS) {
    var weight = f32(is_sound && id == token);
    if is_drawn { weight = kept_weight(id, logit_of(id)); }
    y[p.y_at + row * p.vocabulary + id] = weight / total;
  }
#else
  if is_drawn { token = draw_token(WEIGHT_BY_ID, draws[p.draws_at + row] * total); }
  if thread == 0u { y[p.y_at + row] = select(-1, i32(token), is_sound); }
#end
}

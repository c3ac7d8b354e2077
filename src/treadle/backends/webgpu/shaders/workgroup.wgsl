// Four sums or maxima at once over all threads, which all must call, and which all get the same bits.

fn combined(greatest: bool, a: vec4f, b: vec4f) -> vec4f { return select(a + b, max(a, b), greatest); }

#if SUBGROUPS
var<workgroup> shares: array<vec4f, THREADS / 8u>;

fn over_subgroup(greatest: bool, value: vec4f) -> vec4f {
  if greatest { return subgroupMax(value); }
  return subgroupAdd(value);
}

fn over_workgroup(greatest: bool, thread: u32, value: vec4f) -> vec4f {
  let lanes = subgroupAdd(1u);
  let share = over_subgroup(greatest, value);
  if thread % lanes == 0u { shares[thread / lanes] = share; }
  workgroupBarrier();
  var all = vec4f(select(0.0, LOWEST, greatest));
  for (var i = thread % lanes; i < THREADS / lanes; i += lanes) { all = combined(greatest, all, shares[i]); }
  workgroupBarrier();
  return over_subgroup(greatest, all);
}
#else
var<workgroup> shares: array<vec4f, THREADS>;

fn over_workgroup(greatest: bool, thread: u32, value: vec4f) -> vec4f {
  shares[thread] = value;
  workgroupBarrier();
  for (var half = THREADS / 2u; half > 0u; half /= 2u) {
    if thread < half { shares[thread] = combined(greatest, shares[thread], shares[thread + half]); }
    workgroupBarrier();
  }
  let all = shares[0];
  workgroupBarrier();
  return all;
}
#end

fn workgroup_sum(thread: u32, value: vec4f) -> vec4f { return over_workgroup(false, thread, value); }
fn workgroup_max(thread: u32, value: vec4f) -> vec4f { return over_workgroup(true, thread, value); }

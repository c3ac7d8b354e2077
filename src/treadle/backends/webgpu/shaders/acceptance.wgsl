// For a draft's probability and its target's.

fn chance_of(drafted: f32, wanted: f32) -> f32 {
  let ratio = wanted / drafted;
  return select(select(min(ratio, 1.0), ratio, is_nan(ratio)), 1.0, drafted <= 1e-10 && !is_nan(drafted));
}

fn residual_of(drafted: f32, wanted: f32) -> f32 {
  return select(max(wanted - drafted, 0.0), wanted - drafted, is_nan(wanted - drafted));
}

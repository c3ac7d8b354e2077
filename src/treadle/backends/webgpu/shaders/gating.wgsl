// What follows a product: its activation, or its part as the partner of a gate. p.clamps asks for GateClamp.
#include functions

fn activated(value: f32) -> f32 {
  return activate(p.activation, select(value, p.alpha * min(value, p.limit), p.clamps != 0u && !is_nan(value)));
}

fn as_partner(value: f32) -> f32 {
  return select(value, (clamp(value, -p.limit, p.limit) + 1.0) / p.alpha, p.clamps != 0u && !is_nan(value));
}

// The states that a batch reads and writes. See ops/architecture/state_slots.h.
#include fault

const NO_SLOT = 0xffffffffu;

fn checked_slot(slot: i32) -> u32 {
  if slot == -1 { return NO_SLOT; }
  return select(NO_SLOT, u32(slot), in_range(slot, p.slots, p.bad_slot));
}

fn source_of(sequence: u32) -> u32 { return checked_slot(sources[p.sources_at + sequence]); }
fn destination_of(token: u32) -> u32 { return checked_slot(destinations[p.destinations_at + token]); }

// Its first token, and the one after its last.
fn tokens_of(sequence: u32) -> vec2u {
  let bounds = vec2i(starts[p.starts_at + sequence], starts[p.starts_at + sequence + 1u]);
  if sequence == 0u && bounds.x != 0 { report(p.bad_start, bounds.x, p.tokens); }
  let is_short = sequence + 1u == p.sequences && u32(bounds.y) != p.tokens;
  if is_short || bounds.y < bounds.x || u32(bounds.y) > p.tokens { report(p.bad_start, bounds.y, p.tokens); }
  return min(vec2u(bounds), vec2u(p.tokens));
}

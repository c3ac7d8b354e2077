// What the recurrent ops share: a pool of states, and the slots that a batch reads and writes in it.
#pragma once

#include "treadle/core/op.h"

namespace treadle {

/// All are i32. No destination appears twice, and none is a source, except that a sequence's last token may overwrite
/// a source that it alone reads. Every sequence has a token, but for any at the end whose source is -1.
struct StateSlots {
  Tensor starts;        // [sequences + 1]: sequence s has the tokens starts[s] to starts[s + 1]; from 0 to tokens
  Tensor sources;       // [sequences]: the slot of the state before the sequence's first token; -1 is zeros
  Tensor destinations;  // [tokens]: the slot that receives the state after this token; -1 is none
};

/// The first inputs of every recurrent op are (x, states, starts, sources, destinations). It writes `states`.
/// No gradient flows into the pool or out of it.
struct Recurrence {
  Tensor x;       // f32 [tokens, channels]
  Tensor states;  // f32 [slots, ...]
  StateSlots slots;

  static Recurrence of(const Node& node) {
    const std::vector<Tensor>& in = node.inputs;
    return {.x = in[0], .states = in[1], .slots = {.starts = in[2], .sources = in[3], .destinations = in[4]}};
  }
};

/// For `infer`.
Recurrence check_recurrence(const Node& node, int states_rank);

/// For `cost`: a node's operands, of whose pool only the slots that it names count.
double recurrence_bytes(const Node& node);

// The parts of the composites.

/// i32 [tokens]
Tensor sequence_of_tokens(const StateSlots& slots);
/// [sequences, ...]
Tensor source_states(const Tensor& states, const Tensor& sources);
/// Writes each of `rows` ([count, ...]) whose destination ([count]) is not -1.
void store_states(const Tensor& states, const Tensor& destinations, const Tensor& rows);
/// log(1 + exp(x))
Tensor softplus(const Tensor& x);

}  // namespace treadle

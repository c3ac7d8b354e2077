// `y` is a copy of the logits. A thread takes one entry of a row's list.

fn run(group: u32, thread: u32) {
  let i = group * THREADS + thread;
  if i >= p.count || ids[p.ids_at + i] >= p.vocabulary { return; }
  let at = p.y_at + i / p.entries * p.vocabulary + ids[p.ids_at + i];
  let penalty = p.penalties_at + i / p.entries * 3u;
  let outputs = output_counts[p.output_counts_at + i];
  var logit = y[at] + biases[p.biases_at + i];
  if prompt_counts[p.prompt_counts_at + i] + outputs > 0 {
    logit = select(logit / penalties[penalty], logit * penalties[penalty], logit < 0.0);
  }
  if outputs > 0 { logit -= f32(outputs) * penalties[penalty + 1u] + penalties[penalty + 2u]; }
  y[at] = logit;
}

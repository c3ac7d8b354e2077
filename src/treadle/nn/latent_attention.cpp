#include "treadle/nn/latent_attention.h"

#include "treadle/base/format.h"
#include "treadle/ops/architecture/grouped_linear.h"
#include "treadle/ops/attention/packed_attention.h"
#include "treadle/ops/cache/rope_write_cache.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle {
namespace {

int64_t query_width(const LatentAttentionOptions& options) {
  return options.heads * (options.plain_width + options.rope_width);
}

Linear first_query_layer(const Weights& weights, const LatentAttentionOptions& options) {
  if (options.query_rank == 0) return {weights / "q_proj", {.in = options.hidden, .out = query_width(options)}};
  return {weights / "q_a_proj", {.in = options.hidden, .out = options.query_rank, .bias = options.bias}};
}

Linear compression(const Weights& weights, const LatentAttentionOptions& options, int64_t first, int64_t rows) {
  return {weights / "kv_a_proj_with_mqa",
          {.in = options.hidden,
           .out = options.latent_width + options.rope_width,
           .bias = options.bias,
           .rows = RowRange{first, first + rows}}};
}

/// A value is the start of its key.
Tensor attend(const QueryKeyValue& x, const Batch& batch, const LatentAttentionOptions& options) {
  if (batch.is_packed()) {
    return packed_attention({.query = x.query,
                             .key = x.key,
                             .value = x.value,
                             .starts = batch.sequence_starts,
                             .attributes = {.scale = options.scale}});
  }
  const KvPages& cache = batch.cache[options.cache];
  write_cache(x.key, {}, batch.write_slots, cache);
  return paged_attention(x.query, cache,
                         {.positions = batch.positions, .starts = batch.sequence_starts, .pages = batch.page_table},
                         {.scale = options.scale, .latent_width = options.latent_width});
}

}  // namespace

LatentAttention::LatentAttention(const Weights& weights, const LatentAttentionOptions& options)
    : options_(options),
      rope_(weights, options.rope),
      query_(first_query_layer(weights, options)),
      latent_(compression(weights, options, 0, options.latent_width)),
      rope_key_(compression(weights, options, options.latent_width, options.rope_width)),
      latent_norm_(Norm::rms(weights / "kv_a_layernorm", options.latent_width, options.epsilon)),
      into_latent_(weights / "k_b_proj", {.in = options.plain_width,
                                          .out = options.heads * options.latent_width,
                                          .mobility = Mobility::fixed,
                                          .adaptable = false}),
      out_of_latent_(weights / "v_b_proj", {.in = options.latent_width,
                                            .out = options.heads * options.value_width,
                                            .mobility = Mobility::fixed,
                                            .adaptable = false}),
      output_(weights / "o_proj",
              {.in = options.heads * options.value_width, .out = options.hidden, .bias = options.bias}) {
  if (options.query_rank == 0) return;
  query_norm_ = Norm::rms(weights / "q_a_layernorm", options.query_rank, options.epsilon);
  query_up_ = Linear(weights / "q_b_proj", {.in = options.query_rank, .out = query_width(options)});
}

Tensor LatentAttention::operator()(const Tensor& x, const Batch& batch) const {
  if (!batch.is_packed() && options_.cache >= std::ssize(batch.cache)) {
    fail(ErrorKind::invalid_argument, "Latent attention uses cache {}, but the batch has {}.", options_.cache,
         batch.cache.size());
  }
  const int64_t tokens = x.size(0);
  const int64_t heads = options_.heads;
  const int64_t plain = options_.plain_width;
  const auto turn = [&](const Tensor& part) {
    return rope(part, batch.positions, rope_.frequencies, rope_.attributes);
  };

  // The projections come first, side by side, so that they fuse.
  Tensor query = query_(x, batch);
  const Tensor latent = latent_(x, batch).reshape({tokens, 1, options_.latent_width});
  const Tensor rope_key = rope_key_(x, batch).reshape({tokens, 1, options_.rope_width});
  if (query_norm_ && query_up_) query = (*query_up_)((*query_norm_)(query), batch);
  query = query.reshape({tokens, heads, plain + options_.rope_width});
  const Tensor value = latent_norm_(latent);
  const Tensor key = concatenate({value, turn(rope_key)}, 2);

  const Tensor head_of_row = remainder(arange(tokens * heads, x.backend()), static_cast<double>(heads));
  const auto by_head = [&](const Tensor& part, const Linear& stack) {
    const Tensor rows = contiguous(part).reshape({tokens * heads, part.size(2)});
    const Tensor y = grouped_linear(rows, head_of_row, {.weight = stack.weight()}, heads);
    return y.reshape({tokens, heads, y.size(1)});
  };
  query = concatenate({by_head(query.slice(2, 0, plain), into_latent_), turn(query.slice(2, plain, query.size(2)))}, 2);
  const Tensor mixed = attend({query, key, value}, batch, options_);
  return output_(by_head(mixed, out_of_latent_).reshape({tokens, heads * options_.value_width}), batch);
}

}  // namespace treadle

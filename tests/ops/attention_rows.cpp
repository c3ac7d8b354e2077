// RoPE, the cache and attention. Pools have private layouts, so a write is checked by attending to it.
#include <algorithm>
#include <cmath>

#include "ops/harness.h"
#include "ops/reference.h"
#include "treadle/base/format.h"
#include "treadle/ops/attention/write_and_attend.h"

namespace treadle::testing {
namespace {

struct RopeCase {
  int64_t width;
  int64_t pairs;
  RopeAttributes attributes;
};

constexpr RopeCase rope_cases[] = {
    {64, 32, {}},
    {128, 64, {.interleaved = true}},
    {24, 12, {.scale = 1.25f}},
    {24, 5, {}},
    {64, 11, {.interleaved = true, .scale = 0.5f}},
};

std::string describe(const RopeCase& rope) {
  return formatted("{} pairs of {}, interleaved {}", rope.pairs, rope.width, rope.attributes.interleaved);
}

Array frequencies_of(int64_t pairs) {
  const auto frequency = [&](int64_t i) {
    return std::pow(10000, -static_cast<double>(i) / static_cast<double>(pairs));
  };
  return array_of({pairs}, reference::generate({pairs}, DType::f32, frequency).values);
}

NO_GRADIENT(Caches, "only inference has a cache", "write_cache", "rope_write_cache", "paged_attention",
            "write_and_attend", "read_cache");

OP_TABLE(Rope) {
  for (const RopeCase& turn : rope_cases) {
    for (const int64_t tokens : {0, 1, 13}) {
      rows.push_back(
          {.op = "rope",
           .label = formatted("{} tokens, {}", tokens, describe(turn)),
           .inputs = {random.uniform({tokens, 3, turn.width}), random.integers({tokens}, 0, 130000),
                      frequencies_of(turn.pairs)},
           .call = [=](const Tensors& in) -> Tensors { return {rope(in[0], in[1], in[2], turn.attributes)}; },
           .reference = [=](const Arrays& in) -> Arrays {
             return {reference::rope(in[0], in[1], in[2], turn.attributes)};
           },
           .tolerance = 1e-6,
           .constants = {2}});
    }
  }
}

struct Sequence {
  int64_t cached;
  int64_t added;
};

struct Scene {
  std::vector<Sequence> sequences;
  int64_t window = 0;
  int64_t heads = 4;
  int64_t kv_heads = 2;
  int64_t width = 24;
  int64_t value_width = width;
  double query_size = 3;
  bool stale_nan = false;  // in the slots that no sequence has reached
  DType kv_type = DType::f16;
  std::optional<DType> plain_pools;
  float soft_cap = 0;
  bool causal = true;
  bool latent = false;  // the values are the start of the keys
  bool sinks = false;
  bool slopes = false;

  AttentionAttributes attributes() const {
    return {.scale = 1 / std::sqrt(static_cast<float>(width)),
            .window = window,
            .soft_cap = soft_cap,
            .causal = causal,
            .latent_width = latent ? value_width : 0};
  }
};

/// A row's inputs. Every slot of the pools is written first, in a shuffled order.
enum Input {
  query,
  positions,
  starts,
  pages,
  old_slots,
  old_key,
  old_value,
  key_pool,
  value_pool,
  slots,
  key,
  value,
  sinks,
  slopes,
  frequencies
};

struct Paging {
  std::vector<double> positions;
  std::vector<double> starts = {0};
  std::vector<double> pages;
  std::vector<double> slots;  // of the added tokens
  std::vector<bool> reached;  // for each slot
  int64_t most_pages = 1;
};

Paging shuffled_paging(Random& random, const std::vector<Sequence>& sequences) {
  Paging paging;
  int64_t page_count = 1;  // one that nothing uses
  for (const auto& [cached, added] : sequences) {
    const int64_t needed = (cached + added + page_tokens - 1) / page_tokens;
    paging.most_pages = std::max(paging.most_pages, needed);
    page_count += needed;
  }
  std::vector<double> unused = random.permutation(page_count);
  paging.reached.resize(page_count * page_tokens);
  for (const auto& [cached, added] : sequences) {
    std::vector<double> pages(paging.most_pages);
    for (int64_t position = 0; position < cached + added; ++position) {
      if (position % page_tokens == 0) {
        pages[position / page_tokens] = unused.back();
        unused.pop_back();
      }
      const int64_t slot = static_cast<int64_t>(pages[position / page_tokens]) * page_tokens + position % page_tokens;
      paging.reached[slot] = true;
      if (position < cached) continue;
      paging.positions.push_back(static_cast<double>(position));
      paging.slots.push_back(static_cast<double>(slot));
    }
    paging.starts.push_back(static_cast<double>(paging.positions.size()));
    paging.pages.insert(paging.pages.end(), pages.begin(), pages.end());
  }
  return paging;
}

Array indices_of(const std::vector<double>& values) { return array_of({std::ssize(values)}, values, DType::i32); }

Arrays inputs_of(Random& random, const Scene& scene) {
  const Paging paging = shuffled_paging(random, scene.sequences);
  const int64_t tokens = std::ssize(paging.positions);
  const int64_t slot_count = std::ssize(paging.reached);
  const Array order = indices_of(random.permutation(slot_count));
  const auto old_contents = [&](int64_t width) {
    const Array x = reference::generate({slot_count, scene.kv_heads, width}, DType::f32, [&](int64_t i) {
      const bool reached = paging.reached[static_cast<size_t>(order[i / (scene.kv_heads * width)])];
      return scene.stale_nan && !reached ? NAN : random.between(-1, 1);
    });
    return array_of(x.shape, x.values);
  };
  const auto pool = [&](int64_t width, Placement placement) {
    const Shape shape = {slot_count / page_tokens, scene.kv_heads, page_tokens, width};
    if (scene.plain_pools) return random.uniform(shape, 0, 0, *scene.plain_pools);
    return Array{.shape = shape, .dtype = scene.kv_type, .placement = placement};
  };
  Arrays inputs = {random.uniform({tokens, scene.heads, scene.width}, -scene.query_size, scene.query_size),
                   indices_of(paging.positions),
                   indices_of(paging.starts),
                   array_of({std::ssize(scene.sequences), paging.most_pages}, paging.pages, DType::i32),
                   order,
                   old_contents(scene.width),
                   old_contents(scene.value_width),
                   pool(scene.width, Placement::keys),
                   pool(scene.value_width, Placement::values),
                   indices_of(paging.slots),
                   random.uniform({tokens, scene.kv_heads, scene.width}),
                   random.uniform({tokens, scene.kv_heads, scene.value_width}),
                   scene.sinks ? random.uniform({scene.heads}, -2, 5) : Array(),
                   scene.slopes ? random.uniform({scene.heads}, 0, 0.1) : Array()};
  if (scene.latent) inputs[old_value] = inputs[value_pool] = inputs[value] = Array();
  return inputs;
}

KvPages cache_of(const Tensors& in) { return {in[key_pool], in[value_pool]}; }

void write_old_contents(const Tensors& in) { write_cache(in[old_key], in[old_value], in[old_slots], cache_of(in)); }

Tensor attend(const Scene& scene, const Tensors& in, const Tensor& queries) {
  return paged_attention(queries, cache_of(in), {in[positions], in[starts], in[pages]}, scene.attributes(),
                         {in[sinks], in[slopes]});
}

Tensor attend_alone(const Scene& scene, const Tensors& in, int64_t token) {
  const std::vector<int32_t> first_tokens = in[starts].read<int32_t>();
  const int64_t sequence = std::ranges::upper_bound(first_tokens, token) - first_tokens.begin() - 1;
  const PagedSequences alone{.positions = in[positions].slice(0, token, token + 1),
                             .starts = Tensor::from<int32_t>({0, 1}, {2}, in[query].backend()),
                             .pages = in[pages].slice(0, sequence, sequence + 1)};
  return paged_attention(in[query].slice(0, token, token + 1), cache_of(in), alone, scene.attributes(),
                         {in[sinks], in[slopes]});
}

Array attend_in_float64(const Scene& scene, const Arrays& in, const Array& queries, const Array& added_keys) {
  const auto contents = [&](const Array& old, const Array& added) {
    const Array all = reference::put(reference::put(old, in[old_slots], old), in[slots], added);
    return array_of(all.shape, all.values, in[key_pool].dtype);
  };
  const reference::Context context{
      .keys = contents(in[old_key], added_keys),
      .values = scene.latent ? contents(in[old_key], added_keys) : contents(in[old_value], in[value]),
      .positions = in[positions],
      .starts = in[starts],
      .pages = in[pages],
      .sinks = in[sinks],
      .slopes = in[slopes]};
  return reference::attend(queries, context, scene.attributes());
}

constexpr double f16_tolerance = 1e-3;  // tensor cores take queries and weights in f16

Row attention_row(Random& random, std::string label, const Scene& scene) {
  return {.op = "paged_attention",
          .label = std::move(label),
          .inputs = inputs_of(random, scene),
          .call = [=](const Tensors& in) -> Tensors {
            write_old_contents(in);
            write_cache(in[key], in[value], in[slots], cache_of(in));
            return {attend(scene, in, in[query])};
          },
          .reference = [=](const Arrays& in) -> Arrays { return {attend_in_float64(scene, in, in[query], in[key])}; },
          .tolerance = 1e-5,
          .alone = [=](const Tensors& in, int64_t token) -> Tensors { return {attend_alone(scene, in, token)}; },
          .gpu_tolerance = scene.kv_type == DType::f32 ? 0 : f16_tolerance};
}

OP_TABLE(PagedAttention) {
  const auto add = [&](std::string label, const Scene& scene) {
    rows.push_back(attention_row(random, std::move(label), scene));
  };
  add("the first token", {.sequences = {{0, 1}}});
  add("no tokens", {.sequences = {{5, 0}}});
  add("no sequences", {});
  add("a prompt of 70", {.sequences = {{0, 70}}, .heads = 3, .kv_heads = 1});
  add("a ragged batch",
      {.sequences = {{31, 1}, {0, 9}, {12, 0}, {32, 1}, {29, 13}}, .heads = 9, .kv_heads = 3, .width = 64});
  add("a head for each KV head", {.sequences = {{40, 3}, {7, 1}}, .heads = 2, .width = 128});
  add("groups of 7, narrower values", {.sequences = {{33, 5}}, .heads = 14, .width = 64, .value_width = 40});
  add("odd widths", {.sequences = {{33, 2}}, .heads = 10, .kv_heads = 1, .width = 10, .value_width = 7});
  add("across 256 keys", {.sequences = {{252, 9}}, .kv_heads = 1});
  add("past 600 keys", {.sequences = {{610, 3}, {300, 1}}, .heads = 2, .kv_heads = 1, .width = 64});
  add("window 8, prompts", {.sequences = {{0, 7}, {0, 8}, {0, 9}, {0, 17}}, .window = 8});
  add("window 8, decoding", {.sequences = {{6, 1}, {7, 1}, {8, 1}, {16, 1}, {257, 1}}, .window = 8});
  add("window 300", {.sequences = {{297, 5}, {553, 4}}, .window = 300, .kv_heads = 1});
  add("an f32 cache", {.sequences = {{250, 9}, {0, 3}}, .heads = 10, .width = 40, .kv_type = DType::f32});
  add("a q8_0 cache", {.sequences = {{250, 9}, {0, 3}}, .heads = 10, .width = 64, .kv_type = DType::q8_0});
  add("an fp8 cache", {.sequences = {{250, 9}, {0, 3}}, .heads = 10, .width = 64, .kv_type = DType::fp8});
  add("scores that overflow exp", {.sequences = {{290, 2}}, .query_size = 200});
  rows.back().tolerance = 1e-4;
  rows.back().gpu_tolerance = 2e-2;
  add("NaN left in reused pages", {.sequences = {{3, 2}, {40, 1}}, .stale_nan = true});
  add("a NaN query", {.sequences = {{35, 3}}});
  rows.back().inputs[query] = rows.back().inputs[query].with(100, NAN);
  add("an infinite value, which earlier tokens and later windows do not see", {.sequences = {{35, 9}}, .window = 3});
  rows.back().inputs[value] = rows.back().inputs[value].with(200, INFINITY);
  add("a NaN key", {.sequences = {{35, 3}}});
  rows.back().inputs[key] = rows.back().inputs[key].with(50, NAN);
}

// Shapes that take each of a GPU's kernels, and each way to share out their work.
OP_TABLE(PagedAttentionTiles) {
  const auto add = [&](std::string label, const Scene& scene) {
    rows.push_back(attention_row(random, std::move(label), scene));
    rows.back().alone = nullptr;
  };
  for (const int64_t width : {96, 256, 512}) {
    add(formatted("a prompt beside a step, width {}", width),
        {.sequences = {{50, 18}, {70, 1}}, .heads = 8, .kv_heads = 1, .width = width});
  }
  add("many tiles of rows", {.sequences = {{0, 97}}, .heads = 16, .width = 128, .stale_nan = true});
  add("prompts in a window", {.sequences = {{90, 60}, {0, 0}, {3, 41}}, .window = 70, .heads = 14, .width = 64});
  add("a q8_0 prompt", {.sequences = {{20, 50}}, .kv_heads = 1, .width = 96, .kv_type = DType::q8_0});
  add("an fp8 prompt beside a step, width 192",
      {.sequences = {{20, 50}, {33, 1}}, .heads = 5, .kv_heads = 1, .width = 192, .kv_type = DType::fp8});
  for (const DType format : {DType::q8_0, DType::fp8}) {
    add(formatted("{} keys split between blocks", name(format)),
        {.sequences = {{901, 2}, {5, 1}}, .window = 850, .kv_heads = 1, .width = 128, .kv_type = format});
  }
  std::vector<Sequence> unequal(70, {3, 1});
  unequal[40] = {1700, 1};
  unequal[41] = {9, 0};
  add("one long sequence among many", {.sequences = unequal, .heads = 2, .kv_heads = 1, .width = 8});
  add("prompts after many keys",
      {.sequences = {{530, 45}, {9, 2}, {130, 40}}, .kv_heads = 1, .width = 128, .query_size = 12, .stale_nan = true});
  rows.back().gpu_tolerance = 2e-3;
  add("a prompt in a window of several tiles",
      {.sequences = {{420, 70}}, .window = 290, .width = 64, .value_width = 40, .soft_cap = 3, .sinks = true});
  add("a prompt that is not causal", {.sequences = {{100, 45}}, .kv_heads = 1, .stale_nan = true, .causal = false});
  add("keys split between blocks", {.sequences = {{1100, 1}}, .kv_heads = 1, .width = 128, .stale_nan = true});
  add("40 sequences", {.sequences = std::vector<Sequence>(40, {17, 1}), .kv_heads = 1});
  add("an infinite value in a prompt", {.sequences = {{2, 40}}, .window = 9, .kv_heads = 1});
  rows.back().inputs[value] = rows.back().inputs[value].with(500, INFINITY);
}

OP_TABLE(WriteCache) {
  const auto add = [&](std::string label, const Scene& scene) {
    rows.push_back(attention_row(random, std::move(label), scene));
    rows.back().op = "write_cache";
  };
  add("a window of 1 reads back each value", {.sequences = {{30, 36}, {0, 2}}, .window = 1, .heads = 3, .kv_heads = 3});
  rows.back().tolerance = rows.back().gpu_tolerance = 0;
  add("plain f16 pools", {.sequences = {{30, 5}}, .plain_pools = DType::f16});
  add("plain q8_0 pools", {.sequences = {{30, 5}}, .width = 64, .plain_pools = DType::q8_0});
  add("plain fp8 pools", {.sequences = {{30, 5}}, .width = 64, .plain_pools = DType::fp8});
}

OP_TABLE(PagedAttentionVariants) {
  const auto add = [&](std::string label, const Scene& scene) {
    rows.push_back(attention_row(random, std::move(label), scene));
    if (!scene.causal) rows.back().alone = nullptr;
  };
  const std::vector<Sequence> mixed = {{0, 19}, {253, 6}, {40, 1}};
  add("a soft cap", {.sequences = mixed, .query_size = 9, .stale_nan = true, .soft_cap = 2});
  add("a cap of 50, width 256", {.sequences = {{35, 3}}, .width = 256, .query_size = 40, .soft_cap = 50});
  rows.back().tolerance = 3e-5;
  add("sinks", {.sequences = mixed, .heads = 6, .sinks = true});
  add("sinks in a window", {.sequences = {{260, 1}}, .window = 8, .heads = 16, .width = 64, .sinks = true});
  add("ALiBi", {.sequences = mixed, .heads = 6, .slopes = true});
  add("not causal", {.sequences = {{0, 40}, {0, 1}, {250, 9}}, .stale_nan = true, .causal = false});
  add("not causal, in a window across spans", {.sequences = {{250, 12}}, .window = 4, .kv_heads = 1, .causal = false});
  add("all at once", {.sequences = mixed, .window = 9, .soft_cap = 3, .causal = false, .sinks = true, .slopes = true});
  add("width 512", {.sequences = {{33, 2}}, .heads = 2, .kv_heads = 1, .width = 512});
  add("DeepSeek's latent cache",
      {.sequences = {{35, 2}}, .heads = 16, .kv_heads = 1, .width = 576, .value_width = 512, .latent = true});
  for (const DType format : {DType::f32, DType::f16, DType::q8_0, DType::fp8}) {
    add(formatted("a latent {} cache", name(format)), {.sequences = mixed,
                                                       .heads = 3,
                                                       .kv_heads = 1,
                                                       .width = 64,
                                                       .value_width = 40,
                                                       .stale_nan = is_float(format),
                                                       .kv_type = format,
                                                       .latent = true});
  }
}

Row rope_write_row(Random& random, const RopeCase& turn, const Scene& scene) {
  Arrays inputs = inputs_of(random, scene);
  inputs.push_back(frequencies_of(turn.pairs));
  return {.op = "rope_write_cache",
          .label = formatted("{} tokens, {}", inputs[query].size(0), describe(turn)),
          .inputs = std::move(inputs),
          .call = [=](const Tensors& in) -> Tensors {
            write_old_contents(in);
            const Tensor turned = rope_write_cache({in[query], in[key], in[value]}, in[positions], in[frequencies],
                                                   in[slots], cache_of(in), turn.attributes);
            return {turned, attend(scene, in, turned)};
          },
          .reference = [=](const Arrays& in) -> Arrays {
            const auto turned = [&](const Array& x) {
              return reference::rope(x, in[positions], in[frequencies], turn.attributes);
            };
            return {turned(in[query]), attend_in_float64(scene, in, turned(in[query]), turned(in[key]))};
          },
          .tolerance = 2e-4,  // a turned key may round to the neighbouring f16
          .gpu_tolerance = f16_tolerance};
}

OP_TABLE(RopeWriteCache) {
  for (const RopeCase& turn : rope_cases) {
    rows.push_back(
        rope_write_row(random, turn, {.sequences = {{28, 9}, {3, 1}, {0, 3}}, .heads = 6, .width = turn.width}));
  }
  rows.push_back(rope_write_row(random, rope_cases[2], {.sequences = {{4, 0}}}));
  rows.push_back(rope_write_row(random, rope_cases[2], {.sequences = {{4, 1}}, .value_width = 16}));
}

/// With `apart`, it calls the separate ops, which a capture may join.
Row layer_row(Random& random, std::string label, const RopeCase& turn, Scene scene, int norms, bool apart = false) {
  constexpr size_t first_norm = frequencies + 1;
  constexpr float epsilon = 0.05f;
  scene.width = scene.value_width = turn.width;
  Arrays inputs = inputs_of(random, scene);
  inputs.push_back(frequencies_of(turn.pairs));
  for (int i = 0; i < norms; ++i) inputs.push_back(random.uniform({turn.width}, 0.5, 1.5));
  const auto call = [=](const Tensors& in) -> Tensors {
    write_old_contents(in);
    WriteAndAttend parts = {.x = {in[query], in[key], in[value]},
                            .frequencies = turn.pairs > 0 ? in[frequencies] : Tensor(),
                            .rope = turn.attributes,
                            .slots = in[slots],
                            .cache = cache_of(in),
                            .sequences = {in[positions], in[starts], in[pages]},
                            .attention = scene.attributes(),
                            .terms = {in[sinks], in[slopes]}};
    for (int i = 0; i < norms; ++i) parts.norms.at(i) = {in[first_norm + i], epsilon};
    const Tensor mixed = apart ? parts.node().op->expand(parts.node())[0] : write_and_attend(parts);
    return {mixed, attend(scene, in, in[query])};  // the second shows what reached the cache
  };
  const auto expected = [=](Arrays in) -> Arrays {
    const Array plain_query = in[query];
    const std::array heads = {query, key, value};
    for (int i = 0; i < norms; ++i) {
      in[heads.at(i)] = reference::normalize(in[heads.at(i)], in[first_norm + i], {}, {.epsilon = epsilon});
    }
    for (const Input x : {query, key}) in[x] = reference::rope(in[x], in[positions], in[frequencies], turn.attributes);
    return {attend_in_float64(scene, in, in[query], in[key]), attend_in_float64(scene, in, plain_query, in[key])};
  };
  return {.op = "write_and_attend",
          .label = std::move(label),
          .inputs = std::move(inputs),
          .call = call,
          .reference = expected,
          .tolerance = 2e-4,
          .gpu_tolerance = f16_tolerance};
}

OP_TABLE(WriteAndAttend) {
  const auto add = [&](const auto&... arguments) { rows.push_back(layer_row(random, arguments...)); };
  for (const RopeCase& turn : rope_cases) add(describe(turn), turn, Scene{.sequences = {{30, 3}, {0, 1}}}, 0);
  add("no RoPE", RopeCase{64, 0}, Scene{.sequences = {{16, 1}}}, 0);
  add("two norms", rope_cases[1], Scene{.sequences = {{140, 1}}, .heads = 20}, 2);
  add("three norms, apart", RopeCase{256, 32}, Scene{.sequences = {{5, 2}}}, 3, true);
  add("new keys in two blocks' shares", rope_cases[0], Scene{.sequences = {{508, 8}}, .heads = 2, .kv_heads = 1}, 0);
  add("16 tokens in a window", rope_cases[0], Scene{.sequences = {{25, 16}}, .window = 5, .heads = 10}, 2);
  add("a q8_0 cache", RopeCase{96, 48}, Scene{.sequences = {{40, 2}}, .kv_type = DType::q8_0}, 0);
  std::vector<Sequence> crowd(24, {2, 0});  // so that a sequence adds more tokens than shared memory keeps
  crowd[1] = {14, 1};
  crowd[5] = {27, 19};
  for (const DType format : {DType::f16, DType::q8_0, DType::fp8}) {
    add(formatted("{}, 19 tokens of one of many", name(format)), rope_cases[0],
        Scene{.sequences = crowd, .heads = 2, .kv_heads = 1, .kv_type = format}, 0);
    add(formatted("{}, width 128", name(format)), rope_cases[1],
        Scene{.sequences = {{270, 3}, {0, 1}}, .kv_heads = 1, .kv_type = format}, 2);
  }
  add("20 sequences", rope_cases[2], Scene{.sequences = std::vector<Sequence>(20, {16, 1}), .kv_heads = 1}, 0);
  add("a prompt whose queries Hopper turns itself", RopeCase{64, 32, {.scale = 1.25f}}, Scene{.sequences = {{40, 70}}},
      0);
  add("the same beside few tokens", rope_cases[1],
      Scene{.sequences = {{7, 1}, {3, 17}, {0, 16}}, .heads = 8, .kv_heads = 1}, 0, true);
  add("the same with an infinite value", RopeCase{128, 64},
      Scene{.sequences = {{2, 20}}, .window = 5, .heads = 8, .kv_heads = 1}, 0);
  rows.back().inputs[value] = rows.back().inputs[value].with(900, INFINITY);
  add("a prompt", rope_cases[2], Scene{.sequences = {{0, 20}}}, 2);
}

OP_TABLE(WriteAndAttendOneToken) {
  const auto add = [&](const auto&... arguments) { rows.push_back(layer_row(random, arguments...)); };
  for (const RopeCase& turn : rope_cases) add(describe(turn), turn, Scene{.sequences = {{37, 1}}}, 0);
  add("the first token", rope_cases[0], Scene{.sequences = {{0, 1}}, .stale_nan = true}, 0);
  add("a long context", rope_cases[1], Scene{.sequences = {{1280, 1}}, .kv_heads = 1, .stale_nan = true}, 0);
  add("many heads", rope_cases[1], Scene{.sequences = {{300, 1}}, .heads = 70, .kv_heads = 1, .sinks = true}, 0);
  add("a window", rope_cases[0], Scene{.sequences = {{800, 1}}, .window = 270, .sinks = true, .slopes = true}, 0);
  add("three norms and a cap", RopeCase{200, 32}, Scene{.sequences = {{70, 1}}, .soft_cap = 2}, 3, true);
}

}  // namespace
}  // namespace treadle::testing

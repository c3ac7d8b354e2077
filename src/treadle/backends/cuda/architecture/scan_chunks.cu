// Both scans, 16 tokens at a time, for prompts. With a chunk's keys K, queries Q, values V and strengths b, the state S
// before it, each token's decay d since then, and D[i][j] = d[i] / d[j] for j <= i:
//
//   U = b V                                 what the tokens write, in Mamba-2
//   U = T b (V - d K S)                     in DeltaNet, with T the inverse of I + b (K K^T * D) below the diagonal
//   Y = d Q S + M U                         with M = Q K^T * D
//   S after token i = d[i] S + K^T D[i] U
//
// The first kernel makes T and M for all chunks at once. In the second a warp takes 16 columns of S, transposed,
// through a sequence's chunks. The third applies the gate. S stays in f32; products take f16 in DeltaNet, whose keys
// are unit vectors, and bf16 in Mamba-2, whose state has no bound.
#include "treadle/backends/cuda/architecture/state_slots.cuh"
#include "treadle/backends/cuda/architecture/tiles.cuh"

namespace treadle::cuda {
namespace {

static_assert(chunk_tokens == tile_side);
constexpr int key_tiles = 8;
constexpr int scan_warps = 2;
constexpr int stages = 3;
constexpr int wide_warps = 4;  // in a block of the first and the third kernel

/// One chunk of one key head.
struct KeyRecord {
  StoredTile keys[key_tiles];
  StoredTile queries[key_tiles];
};

/// One chunk of one head. Tokens past the sequence's end change nothing.
struct HeadRecord {
  StoredTile inverse;  // T
  StoredTile mixing;   // M
  float log_decays[chunk_tokens];
  float strengths[chunk_tokens];
  int32_t destinations[chunk_tokens];
};

struct Records {
  KeyRecord* keys;    // [chunk][key head]
  HeadRecord* heads;  // [chunk][head]
};

/// Each sequence's chunks start at its own first token. They are numbered from this, which leaves gaps but no overlap.
__device__ int first_chunk(int first_token, int sequence) { return first_token / chunk_tokens + sequence; }

int most_chunks(const SlotTable& table) { return table.tokens / chunk_tokens + table.sequences; }

/// The queries or the keys of `count` tokens; in DeltaNet, with that squared length.
template <bool Delta>
__device__ __forceinline__ void load_vectors(const ScanArguments& scan, const float* first, int count,
                                             float squared_length, PackedTile<Delta> (&packed)[key_tiles]) {
  Tile tiles[key_tiles];
  float squares[2] = {};
#pragma unroll
  for (int i = 0; i < 8 * key_tiles; i += 2) {
    const int row = Tile::row(i % 8);
    const float* from = first + int64_t{row} * scan.stride + i / 8 * tile_side + Tile::column(i % 8);
    const float2 pair = row < count ? *reinterpret_cast<const float2*>(from) : float2{};
    tiles[i / 8][i % 8] = pair.x;
    tiles[i / 8][i % 8 + 1] = pair.y;
    squares[i / 2 % 2] += pair.x * pair.x + pair.y * pair.y;
  }
  float scales[2] = {1, 1};
  if constexpr (Delta) {
#pragma unroll
    for (int i = 0; i < 2; ++i) scales[i] = rsqrtf((warp_sum<4>(squares[i]) + scan.unit_epsilon) / squared_length);
  }
#pragma unroll
  for (int tile = 0; tile < key_tiles; ++tile) {
    packed[tile] = PackedTile<Delta>::of(Tile::of([&](int i) { return tiles[tile][i] * scales[i / 2 % 2]; }));
  }
}

/// The inverse of I + lower, where only what is below the diagonal counts. A lane solves for one column.
__device__ __forceinline__ Tile invert(const Tile& lower) {
  __shared__ float matrices[wide_warps][tile_side][tile_side + 1];
  auto& matrix = matrices[threadIdx.x / warp_size];
#pragma unroll
  for (int i = 0; i < 8; ++i) matrix[Tile::row(i)][Tile::column(i)] = lower[i];
  __syncwarp();
  float column[tile_side];
#pragma unroll
  for (int row = 0; row < tile_side; ++row) {
    column[row] = row == own_lane() ? 1 : 0;
#pragma unroll
    for (int earlier = 0; earlier < row; ++earlier) column[row] -= matrix[row][earlier] * column[earlier];
  }
  __syncwarp();
  if (own_lane() < tile_side) {
#pragma unroll
    for (int row = 0; row < tile_side; ++row) matrix[row][own_lane()] = column[row];
  }
  __syncwarp();
  return Tile::of([&](int i) { return matrix[Tile::row(i)][Tile::column(i)]; });
}

/// Lane i gets token i's strength, and its decay since the chunk began.
__device__ ScanStep record_steps(const ScanArguments& scan, int first, int count, int head, HeadRecord& record) {
  const int lane = own_lane();
  ScanStep step = lane < count ? step_of(scan, first + lane, head, rates_of(scan, head)) : ScanStep{};
  // A token that forgets everything must not round away the decays of the others.
  if (step.log_decay < -40) step.log_decay = -40;
#pragma unroll
  for (int distance = 1; distance < chunk_tokens; distance *= 2) {
    const float earlier = __shfl_up_sync(all_lanes, step.log_decay, distance);
    if (lane >= distance) step.log_decay += earlier;
  }
  if (lane < chunk_tokens) {
    record.log_decays[lane] = step.log_decay;
    record.strengths[lane] = step.strength;
    record.destinations[lane] = lane < count ? scan.table.destinations[first + lane] : -1;
  }
  return step;
}

template <bool Delta>
__global__ void __launch_bounds__(wide_warps* warp_size)
    prepare_chunks(const __grid_constant__ ScanArguments scan, Records records) {
  ptx::wait_for_previous_kernel();
  const SlotTable& table = scan.table;
  const int chunk = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y * wide_warps + threadIdx.x / warp_size);
  const int sequence = find_sequence(table, chunk, [&](int index) { return first_chunk(table.starts[index], index); });
  const auto [begin, end] = span_of(table, sequence);
  const int first = begin + (chunk - first_chunk(begin, sequence)) * chunk_tokens;
  if (head >= scan.heads || first < begin || first >= end) return;
  const int count = min(end - first, chunk_tokens);
  const int key_head = key_head_of(scan, head);

  HeadRecord& record = records.heads[int64_t{chunk} * scan.heads + head];
  const ScanStep step = record_steps(scan, first, count, head, record);
  PackedTile<Delta> keys[key_tiles];
  PackedTile<Delta> queries[key_tiles];
  const int64_t at = int64_t{first} * scan.stride + key_head * scan.key_width;
  load_vectors(scan, scan.keys + at, count, 1, keys);
  load_vectors(scan, scan.queries + at, count, 1 / static_cast<float>(scan.key_width), queries);

  const bool leads = head == (scan.tiled ? key_head : key_head * (scan.heads / scan.key_heads));
  KeyRecord& shared_by_heads = records.keys[int64_t{chunk} * scan.key_heads + key_head];
  Tile among_keys = {};
  Tile with_queries = {};
#pragma unroll
  for (int tile = 0; tile < key_tiles; ++tile) {
    if constexpr (Delta) keys[tile].add_times_transposed(among_keys, keys[tile]);
    queries[tile].add_times_transposed(with_queries, keys[tile]);
    if (leads) {
      keys[tile].store(shared_by_heads.keys[tile]);
      queries[tile].store(shared_by_heads.queries[tile]);
    }
  }
  const Tile decays = Tile::of([&](int i) {
    const float exponent =
        __shfl_sync(all_lanes, step.log_decay, Tile::row(i)) - __shfl_sync(all_lanes, step.log_decay, Tile::column(i));
    return Tile::column(i) <= Tile::row(i) ? expf(exponent) : 0;
  });
  PackedTile<Delta>::of(Tile::of([&](int i) { return with_queries[i] * decays[i]; })).store(record.mixing);
  if constexpr (Delta) {
    const Tile lower = Tile::of(
        [&](int i) { return among_keys[i] * decays[i] * __shfl_sync(all_lanes, step.strength, Tile::row(i)); });
    PackedTile<Delta>::of(invert(lower)).store(record.inverse);
  }
}

struct Stage {
  KeyRecord vectors;
  HeadRecord head;
  float values[chunk_tokens][scan_warps * tile_side + 4];  // padded, so that a warp's reads meet in no bank
};

template <class Record>
__device__ __forceinline__ void copy_record(Record& to, const Record& from) {
#pragma unroll
  for (int at = 0; at < static_cast<int>(sizeof(Record)); at += 16 * scan_warps * warp_size) {
    const int own = at + 16 * static_cast<int>(threadIdx.x);
    if (own < static_cast<int>(sizeof(Record))) {
      ptx::copy_async(reinterpret_cast<char*>(&to) + own, reinterpret_cast<const char*>(&from) + own);
    }
  }
}

/// One warp's columns of a head's state. A row of a tile is a column of the state.
template <bool Delta>
class Columns {
 public:
  using Packed = PackedTile<Delta>;

  __device__ Columns(const ScanArguments& scan, int head, int column, const float* source)
      : scan_(scan), offset_(int64_t{head} * scan.key_width * scan.value_width + column) {
#pragma unroll
    for (int tile = 0; tile < key_tiles; ++tile) {
      state_[tile] = Tile::of([&](int i) { return source != nullptr ? source[at(tile, i)] : 0; });
    }
  }

  /// Takes a chunk in, and returns its results. There a column is a token, as in `values`.
  __device__ __forceinline__ Tile advance(const Stage& stage, const Tile& values) {
    const HeadRecord& record = stage.head;
    Tile recalled[2] = {};  // two of each, which halves the chains of products
    Tile read[2] = {};
#pragma unroll
    for (int tile = 0; tile < key_tiles; ++tile) {
      const Packed state = Packed::of(state_[tile]);
      if constexpr (Delta) state.add_times_transposed(recalled[tile % 2], stage.vectors.keys[tile]);
      state.add_times_transposed(read[tile % 2], stage.vectors.queries[tile]);
    }
    const Tile decays = Tile::of([&](int i) { return __expf(record.log_decays[Tile::column(i)]); });
    Tile written = Tile::of([&](int i) {
      const float change = Delta ? values[i] - decays[i] * (recalled[0][i] + recalled[1][i]) : values[i];
      return change * record.strengths[Tile::column(i)];
    });
    if constexpr (Delta) {
      const Packed changes = Packed::of(written);
      written = {};
      changes.add_times_transposed(written, record.inverse);
    }
    Tile results = Tile::of([&](int i) { return decays[i] * (read[0][i] + read[1][i]); });
    Packed::of(written).add_times_transposed(results, record.mixing);

    unsigned saved = __ballot_sync(all_lanes, own_lane() < chunk_tokens && record.destinations[own_lane()] != -1);
    for (; saved != 0; saved &= saved - 1) save_after(__ffs(static_cast<int>(saved)) - 1, stage, written);
    states_after(chunk_tokens - 1, stage, written, [&](int tile, const Tile& state) { state_[tile] = state; });
    return results;
  }

 private:
  __device__ int64_t at(int tile, int i) const {
    return offset_ + (tile * tile_side + Tile::column(i)) * scan_.value_width + Tile::row(i);
  }

  template <class Take>
  __device__ __forceinline__ void states_after(int token, const Stage& stage, const Tile& written, Take take) const {
    const float* log_decays = stage.head.log_decays;
    const float decay = __expf(log_decays[token]);
    const Packed kept = Packed::of(Tile::of([&](int i) {
      return Tile::column(i) <= token ? written[i] * __expf(log_decays[token] - log_decays[Tile::column(i)]) : 0;
    }));
#pragma unroll
    for (int tile = 0; tile < key_tiles; ++tile) {
      Tile state = Tile::of([&](int i) { return state_[tile][i] * decay; });
      kept.add_times(state, stage.vectors.keys[tile]);
      take(tile, state);
    }
  }

  __device__ __forceinline__ void save_after(int token, const Stage& stage, const Tile& written) const {
    float* destination = state_in(scan_.table, stage.head.destinations[token]);
    if (destination == nullptr) return;
    states_after(token, stage, written, [&](int tile, const Tile& state) {
#pragma unroll
      for (int i = 0; i < 8; ++i) destination[at(tile, i)] = state[i];
    });
  }

  const ScanArguments& scan_;
  int64_t offset_;
  Tile state_[key_tiles];
};

template <bool Delta>
__global__ void __launch_bounds__(scan_warps* warp_size)
    scan_chunks(const __grid_constant__ ScanArguments scan, Records records) {
  __shared__ Stage ring[stages];
  ptx::wait_for_previous_kernel();
  const int sequence = static_cast<int>(blockIdx.x);
  const int head = static_cast<int>(blockIdx.y);
  const int block_column = static_cast<int>(blockIdx.z) * scan_warps * tile_side;
  const int warp_column = static_cast<int>(threadIdx.x) / warp_size * tile_side;
  const TokenSpan span = span_of(scan.table, sequence);
  const int key_head = key_head_of(scan, head);

  const auto request = [&](int index) {
    if (const int first = span.begin + index * chunk_tokens; first < span.end) {
      Stage& stage = ring[index % stages];
      const int64_t chunk = first_chunk(span.begin, sequence) + index;
      copy_record(stage.vectors, records.keys[chunk * scan.key_heads + key_head]);
      copy_record(stage.head, records.heads[chunk * scan.heads + head]);
      constexpr int quads = scan_warps * tile_side / 4;
#pragma unroll
      for (int part = 0; part < chunk_tokens * quads; part += scan_warps * warp_size) {
        const int row = (part + static_cast<int>(threadIdx.x)) / quads;
        const int column = static_cast<int>(threadIdx.x) % quads * 4;
        const int64_t from = int64_t{min(first + row, span.end - 1)} * scan.stride + head * scan.value_width;
        ptx::copy_async(&stage.values[row][column], scan.values + from + block_column + column, first + row < span.end);
      }
    }
    ptx::commit_copies();
  };
  for (int index = 0; index < stages - 1; ++index) request(index);
  Columns<Delta> columns(scan, head, block_column + warp_column, state_in(scan.table, scan.table.sources[sequence]));

  const int inner = scan.heads * scan.value_width;
  for (int index = 0, first = span.begin; first < span.end; ++index, first += chunk_tokens) {
    ptx::wait_copies<stages - 2>();
    __syncthreads();
    request(index + stages - 1);
    const Stage& stage = ring[index % stages];
    const Tile results = columns.advance(
        stage, Tile::of([&](int i) { return stage.values[Tile::column(i)][warp_column + Tile::row(i)]; }));
    float* out = scan.out + int64_t{first} * inner + head * scan.value_width + block_column + warp_column;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if (first + Tile::column(i) < span.end) out[Tile::column(i) * inner + Tile::row(i)] = results[i];
    }
  }
}

/// A warp takes one head of one token.
__global__ void __launch_bounds__(wide_warps* warp_size) gate_results(const __grid_constant__ ScanArguments scan) {
  ptx::wait_for_previous_kernel();
  const int64_t token = blockIdx.x;
  const int head = static_cast<int>(blockIdx.y * wide_warps + threadIdx.x / warp_size);
  if (head >= scan.heads) return;
  const int64_t at = (token * scan.heads + head) * scan.value_width;
  const float* values = scan.values + token * scan.stride + head * scan.value_width;
  float* out = scan.out + at;
  float squares = 0;
#pragma unroll 4
  for (int i = own_lane(); i < scan.value_width; i += warp_size) squares += out[i] * out[i];
  const float scale = rsqrtf(warp_sum(squares) / static_cast<float>(scan.value_width) + scan.epsilon);
#pragma unroll 4
  for (int i = own_lane(); i < scan.value_width; i += warp_size) {
    const float y =
        scan.delta ? out[i] * scale * __ldg(scan.norm_weight + i) : out[i] + scan.skip[head] * __ldg(values + i);
    out[i] = y * activate(Activation::silu, __ldg(scan.gate + at + i));
  }
}

}  // namespace

bool can_scan_chunks(int64_t key_width, int64_t value_width) {
  return key_width == int64_t{key_tiles} * tile_side && value_width % (int64_t{scan_warps} * tile_side) == 0;
}

int64_t scan_chunks_workspace(const ScanArguments& scan) {
  return most_chunks(scan.table) *
         static_cast<int64_t>(scan.key_heads * sizeof(KeyRecord) + scan.heads * sizeof(HeadRecord));
}

void launch_scan_chunks(const ScanArguments& scan, void* workspace, const Stream& stream) {
  const int chunks = most_chunks(scan.table);
  Records records = {.keys = static_cast<KeyRecord*>(workspace)};
  records.heads = reinterpret_cast<HeadRecord*>(records.keys + int64_t{chunks} * scan.key_heads);
  const int head_groups = divide_up(scan.heads, wide_warps);
  launch(scan.delta ? prepare_chunks<true> : prepare_chunks<false>,
         {.grid = dim3(chunks, head_groups), .block = wide_warps * warp_size, .overlap = true}, stream, scan, records);
  launch(scan.delta ? scan_chunks<true> : scan_chunks<false>,
         {.grid = dim3(scan.table.sequences, scan.heads, scan.value_width / (scan_warps * tile_side)),
          .block = scan_warps * warp_size,
          .overlap = true},
         stream, scan, records);
  launch(gate_results, {.grid = dim3(scan.table.tokens, head_groups), .block = wide_warps * warp_size, .overlap = true},
         stream, scan);
}

}  // namespace treadle::cuda

#include <array>
#include <cstring>
#include <random>

#include "treadle/backends/webgpu/kernel.h"
#include "treadle/backends/webgpu/kernels/weights.h"
#include "treadle/base/format.h"
#include "treadle/quant/checkpoint_blocks.h"

namespace treadle::webgpu {
namespace {

using Bytes = std::vector<uint8_t>;

bool bit_of(const Bytes& bytes, size_t bit) { return (bytes[bit / 8] >> bit % 8 & 1) != 0; }

Bytes unpacked(const quant::BlockFormat& format, const Bytes& block) {
  quant::UnpackedBlock fields = {};
  format.unpack(reinterpret_cast<const std::byte*>(block.data()), fields);
  Bytes bytes(sizeof fields);
  std::memcpy(bytes.data(), &fields, sizeof fields);
  return bytes;
}

/// The table of decode_blocks.wgsl, learned from the format's own `unpack` by setting one bit at a time. Empty for a
/// format that does more than move and flip bits.
std::vector<int32_t> bit_sources(const quant::BlockFormat& format) {
  Bytes block(format.bytes);
  const Bytes base = unpacked(format, block);
  std::vector<int32_t> sources(8 * base.size());
  for (size_t bit = 0; bit < sources.size(); ++bit) sources[bit] = bit_of(base, bit) ? 1 : 0;
  for (int source = 0; source < 8 * format.bytes; ++source) {
    block[source / 8] = 1 << source % 8;
    const Bytes changed = unpacked(format, block);
    block[source / 8] = 0;
    for (size_t byte = 0; byte < base.size(); ++byte) {
      for (size_t bit = 8 * byte; changed[byte] != base[byte] && bit < 8 * byte + 8; ++bit) {
        if (bit_of(changed, bit) != bit_of(base, bit)) sources[bit] = (sources[bit] & 1) | 2 | source << 2;
      }
    }
  }
  std::minstd_rand random(format.bytes);
  for (int trial = 0; trial < 16; ++trial) {
    for (uint8_t& byte : block) byte = random() >> 8;
    const Bytes expected = unpacked(format, block);
    for (size_t bit = 0; bit < sources.size(); ++bit) {
      const bool flips = (sources[bit] & 2) != 0 && bit_of(block, sources[bit] >> 2);
      if (bit_of(expected, bit) != (bit_of(base, bit) != flips)) return {};
    }
  }
  return sources;
}

bool add_decoding(Kernel& kernel, const Tensor& x, const Tensor& y) {
  if (!is_quantized(x.dtype()) || quant::is_checkpoint_format(x.dtype())) return false;
  const quant::BlockFormat& format = quant::block_format(x.dtype());
  const std::vector<int32_t> sources = bit_sources(format);
  if (sources.empty()) return false;
  Dispatch decode("decode_blocks");
  describe_format(decode, format);
  kernel.add(decode.bytes("x", kernel.dense(x, 1))
                 .tensor("y", y)
                 .tensor("sources", Tensor::from(sources, {std::ssize(sources)}, kernel.backend()), "u32")
                 .number("scales", offsetof(quant::UnpackedBlock, scales))
                 .number("minimums", offsetof(quant::UnpackedBlock, minimums))
                 .number("factors", offsetof(quant::UnpackedBlock, scale_factor))
                 .number("block_bytes", format.bytes)
                 .number("block_values", format.values)
                 .number("group_values", format.group_values)
                 .number("looks_up", format.levels != nullptr)
                 .number("exponent_scale", format.exponent_scale)
                 .number("count", y.count())
                 .threads(y.count()));
  return true;
}

void add_encoding(Kernel& kernel, const Tensor& x, const Tensor& y) {
  const int64_t blocks = y.count() / block_values(y.dtype());
  kernel.add(
      Dispatch("encode_blocks")
          .tensor("x", kernel.dense(x, 16), "vec4f")
          .bytes("y", y, "atomic<u32>")
          .fault("too_large", "The values of block {0} cannot be quantized: a block's scale must be a finite f16.")
          .number("count", blocks)
          .threads(blocks));
}

}  // namespace

void add_copy(Kernel& kernel, const Tensor& x, const Tensor& y) {
  Shape shape = y.shape();
  std::vector<Shape> strides = {x.strides(), y.strides()};
  const bool in_blocks = is_quantized(x.dtype());  // which move byte by byte
  if (in_blocks) {
    shape.back() = byte_size(x.dtype(), shape.back());
    for (Shape& steps : strides) {
      for (int64_t& step : steps) step = byte_size(x.dtype(), step);
      steps.back() = 1;
    }
  }
  kernel.add(Dispatch("copy")
                 .constant("CONVERTS", x.dtype() != y.dtype())
                 .bytes("x", x)
                 .bytes("y", y, "atomic<u32>")
                 .number("x_dtype", static_cast<int>(x.dtype()))
                 .number("y_dtype", static_cast<int>(y.dtype()))
                 .number("x_bytes", in_blocks ? 1 : block_bytes(x.dtype()))
                 .number("y_bytes", in_blocks ? 1 : block_bytes(y.dtype()))
                 .fault("unfit", formatted("copy: the value at index {{0}} does not fit in {}.", name(y.dtype())))
                 .walk(shape, strides)
                 .threads(element_count(shape)));
}

bool copy_kernel(const Node& node, Kernel& kernel) {
  const Tensor& x = node.inputs[0];
  const Tensor& y = node.outputs[0];
  if (!is_plain(node)) return false;
  if (x.dtype() == y.dtype() || std::max(x.dtype(), y.dtype()) <= DType::boolean) {
    add_copy(kernel, x, y);
  } else if (x.dtype() == DType::f32 && y.dtype() == DType::q8_0) {
    add_encoding(kernel, x, y);
  } else {
    return is_quantized(x.dtype()) && y.dtype() == DType::f32 && add_decoding(kernel, x, y);
  }
  return true;
}

bool concatenate_kernel(const Node& node, Kernel& kernel) {
  if (!is_plain(node)) return false;
  const int dimension = node.get<int>();
  int64_t begin = 0;
  for (const Tensor& part : node.inputs) {
    add_copy(kernel, part, node.outputs[0].slice(dimension, begin, begin + part.size(dimension)));
    begin += part.size(dimension);
  }
  return true;
}

}  // namespace treadle::webgpu

// What ops say about bad arguments.
#include "ops/op_test.h"
#include "support/errors.h"
#include "treadle/backends/cpu/cpu_backend.h"
#include "treadle/base/error.h"
#include "treadle/ops/attention/paged_attention.h"
#include "treadle/ops/cache/rope_write_cache.h"
#include "treadle/ops/elementwise/binary.h"
#include "treadle/ops/elementwise/unary.h"
#include "treadle/ops/elementwise/where.h"
#include "treadle/ops/index/embedding.h"
#include "treadle/ops/index/put.h"
#include "treadle/ops/index/take.h"
#include "treadle/ops/linalg/linear.h"
#include "treadle/ops/linalg/matmul.h"
#include "treadle/ops/linalg/projection.h"
#include "treadle/ops/reduce/reduce.h"
#include "treadle/ops/shape/constant.h"
#include "treadle/ops/shape/copy.h"

namespace treadle::testing {
namespace {

using OpChecks = OpTest;

TEST_F(OpChecks, NameAnUndefinedInput) {
  EXPECT_ERROR(linear(zeros({1, 4}), {}), "linear: weight is undefined");
  EXPECT_ERROR(zeros({2}) + Tensor(), "add: b is undefined");
  EXPECT_ERROR(Tensor() * 2, "multiply: a number needs a defined tensor");
  EXPECT_ERROR(take({}, integers({0})), "take: x is undefined");
  EXPECT_ERROR(put(zeros({2}), {}, zeros({1})), "put: indices is undefined");
  EXPECT_ERROR(contiguous({}), "copy: no input is defined");
  EXPECT_ERROR(concatenate({}, 0), "concatenate: no input is defined");
}

TEST_F(OpChecks, Elementwise) {
  EXPECT_ERROR(zeros({2, 3}) + zeros({2}), "add: [2, 3] and [2] do not broadcast");
  EXPECT_ERROR(zeros({32}) - zeros({32}, DType::q8_0), "subtract: b is q8_0 [32] but must be f32");
  EXPECT_ERROR(integers({1}) + 3e9, "add: the number 3000000000", "i32");
  EXPECT_ERROR(remainder(integers({7}), 0), "7 is divided by zero");
  EXPECT_ERROR(exp(zeros({32}, DType::q8_0)), "exp: x is q8_0 [32] but must be f32");
  EXPECT_ERROR(where(zeros({1}), 1, 0), "where: condition is f32 [1] but must be bool");
  EXPECT_ERROR(activate(zeros({2, 3}), Activation::silu, zeros({3})), "activation: up is f32 [3]", "[2, 3]");
}

TEST_F(OpChecks, CopiesAndReductions) {
  EXPECT_ERROR(cast(full({{1}}, 3e9, *backend), DType::i32), "copy: 3000000000 does not fit in i32");
  EXPECT_ERROR(cast(integers({-1}), DType::u8), "copy: -1 does not fit in u8");
  EXPECT_ERROR(cast(zeros({256}), DType::mxfp4), "copy:", "mxfp4", "only reads");
  EXPECT_ERROR(cast(zeros({7}), DType::q8_0), "q8_0", "multiple of 32");
  EXPECT_ERROR(cast(weight({4, 32}, DType::q4_0), DType::f32), "copy:", "no kernel", "repacked");
  EXPECT_ERROR(concatenate({zeros({2, 3}), zeros({4, 5})}, 0), "concatenate: part 1 is f32 [4, 5]", "[4, 3]");
  EXPECT_ERROR(arange(-1, *backend), "arange: the count is -1");
  EXPECT_ERROR(sum(zeros({2}), 1), "sum: x is f32 [2], which has no dimension 1");
  EXPECT_ERROR(argmax(zeros({2, 0})), "argmax:", "no values");
  EXPECT_ERROR(rms_norm(zeros({2, 8}), zeros({4}), 1e-5f), "norm: weight is f32 [4]", "[8]");
  EXPECT_ERROR(rms_norm(zeros({2, 8}), zeros({8}), -1), "norm: epsilon is -1");
}

TEST_F(OpChecks, Products) {
  const Tensor x = zeros({4, 576});
  const Tensor matrix = zeros({8, 576});
  EXPECT_ERROR(linear(x, zeros({1536, 512})),
               "linear: x is [4, 576] but weight is [1536, 512]; their last dimensions must match.");
  EXPECT_ERROR(linear(x, zeros({8, 576}, DType::i32)), "linear: weight is i32", "float or a block format");
  EXPECT_ERROR(linear(x, matrix, zeros({7})), "linear: bias is f32 [7]", "[8]");
  EXPECT_ERROR(linear(zeros({576}), matrix), "linear: x is f32 [576] but must have rank 2");
  EXPECT_ERROR(matmul(x, matrix), "matmul: a is [4, 576] but b is [8, 576]");
  EXPECT_ERROR(project({.x = x}), "projection:", "at least one matrix");
  EXPECT_ERROR(project({.x = x, .norm = NormAttributes{}, .matrices = {{matrix}}}), "norm_weight is undefined");
  EXPECT_ERROR(project({.x = x, .norm_weight = zeros({576}), .matrices = {{matrix}}}), "projection:", "no norm");
  EXPECT_ERROR(project({.x = x, .matrices = {{matrix}, {x}}, .activation = Activation::silu}), "two of one shape");
  EXPECT_ERROR(project({.x = x, .matrices = {{matrix}, {matrix}}, .residual = zeros({4, 8})}), "single result");
  EXPECT_ERROR(project({.x = x, .matrices = {{matrix}}, .residual = x}), "residual is f32 [4, 576]", "[4, 8]");
}

TEST_F(OpChecks, AttentionAndItsCache) {
  const Tensor key = zeros({1, 2, 8});
  const Tensor slot = integers({0});
  EXPECT_ERROR(rope(key, slot, zeros({5})), "rope: there are 5 frequencies", "4 pairs");
  EXPECT_ERROR(rope(key, integers({0, 1}), zeros({4})), "rope: positions is i32 [2]", "[1]");
  EXPECT_ERROR(write_cache(zeros({1, 3, 8}), key, slot, cache()), "write_cache: key is f32 [1, 3, 8]", "[1, 2, 8]");
  EXPECT_ERROR(write_cache(key, key, slot, {zeros({4, 2, 32, 8}), cache().values}), "cache.values", "f32");
  EXPECT_ERROR(write_cache(key, key, slot, {zeros({4, 2, 16, 8}, DType::f16), cache().values}), "[4, 2, 32, 8]");
  EXPECT_ERROR(rope_write_cache({zeros({1, 4, 6}), key, key}, slot, zeros({2}), slot, cache()),
               "rope_write_cache: query is f32 [1, 4, 6]", "[1, 4, 8]");
  EXPECT_ERROR(paged_attention(zeros({1, 3, 8}), cache(), one_token(0, 0), {}), "multiple of the KV heads");
  EXPECT_ERROR(paged_attention(key, cache(), one_token(0, 0), {.window = -1}), "the window is -1");
  EXPECT_ERROR(paged_attention(key, cache(), {slot, slot, slot.reshape({1, 1})}, {}), "starts is i32 [1]", "[2]");
}

TEST_F(OpChecks, AnIndexOutOfRangeIsAnErrorThatWritesNothing) {
  const Tensor target = Tensor::from<float>({1, 2, 3}, {3}, *backend);
  for (const int32_t index : {-1, 3, INT32_MAX}) {
    const std::string text = "the index " + std::to_string(index) + " is outside a dimension of size 3";
    EXPECT_ERROR(take(target, integers({0, index})), "take: " + text);
    EXPECT_ERROR(take_along(target, integers({0, index})), "take_along: " + text);
    EXPECT_ERROR(put(target, integers({0, index}), zeros({2})), "put: " + text);
    EXPECT_ERROR(put_along(target, integers({0, index}), zeros({2})), "put_along: " + text);
  }
  EXPECT_EQ(target.read<float>(), (std::vector<float>{1, 2, 3}));
  EXPECT_ERROR(put(zeros({2, 2}).transpose(0, 1), integers({0}), zeros({1, 2})), "put: target", "contiguous");
  EXPECT_ERROR(take_along(zeros({2, 3}), zeros({3, 1}, DType::i32)), "take_along: indices is i32 [3, 1]", "[2, 1]");
}

TEST_F(OpChecks, KernelsAndCompositesRefuseRowsSlotsAndPagesOutOfRange) {
  for (const bool primitives_only : {false, true}) {
    SCOPED_TRACE(primitives_only ? "composites" : "fused kernels");
    backend = cpu::make_backend({.threads = 2, .primitives_only = primitives_only});
    const Tensor x = zeros({1, 2, 8});
    for (const int32_t index : {-1, 4 * 32, 1 << 30}) {
      SCOPED_TRACE(index);
      const Tensor indices = integers({index});
      EXPECT_ERROR(embedding(weight({128, 32}, DType::q8_0), indices), std::to_string(index));
      EXPECT_ERROR(embedding(weight({128, 32}, DType::f16, WeightUse::table), indices), std::to_string(index));
      EXPECT_THROW(write_cache(x, x, indices, cache()), Error);
      EXPECT_THROW(rope_write_cache({x, x, x}, integers({0}), zeros({4}), indices, cache()), Error);
      EXPECT_THROW(paged_attention(x, cache(), one_token(0, index), {}), Error);
      EXPECT_THROW(paged_attention(x, cache(), one_token(index, 0), {}), Error);
    }
  }
}

TEST_F(OpTest, AProjectionSurvivesItsNode) {
  const Projection made{.x = zeros({2, 8}),
                        .norm = NormAttributes{.epsilon = 0.5f},
                        .norm_weight = zeros({8}),
                        .matrices = {{zeros({3, 8}), zeros({3})}, {zeros({3, 8})}},
                        .activation = Activation::gelu,
                        .residual = zeros({2, 3})};
  const Node node = made.node();
  const Projection read = Projection::of(node);
  EXPECT_EQ(node.outputs.at(0).shape(), (Shape{2, 3}));
  EXPECT_EQ(read.norm.value().epsilon, 0.5f);
  EXPECT_EQ(read.activation, Activation::gelu);
  EXPECT_EQ(read.norm_weight.storage(), made.norm_weight.storage());
  EXPECT_EQ(read.residual.storage(), made.residual.storage());
  EXPECT_EQ(read.matrices.at(0).bias.storage(), made.matrices[0].bias.storage());
  EXPECT_EQ(read.matrices.at(1).weight.storage(), made.matrices[1].weight.storage());
  EXPECT_FALSE(read.matrices[1].bias.defined());
}

}  // namespace
}  // namespace treadle::testing

// The passes that let one step do the work of the next.
#include <optional>

#include "treadle/backends/cuda/training/joined_product.h"
#include "treadle/backends/cuda/training/rewrite.h"
#include "treadle/ops/fusion/step_index.h"

namespace treadle::cuda {
namespace {

class Joiner {
 public:
  explicit Joiner(const Rewrite& rewrite) : rewrite_(rewrite), uses_(rewrite.find_uses()) {}

  /// Calls `join` for each step, in order.
  void walk(void (Joiner::*join)(size_t)) {
    for (size_t at = 0; at < rewrite_.steps.size(); ++at) {
      (this->*join)(at);
      note(at);
    }
  }

  void join_sum(size_t at) {
    if (is_op(node_at(at), "accumulate")) return accumulate(at);
    if (is_op(node_at(at), "multiply")) return scale(at);
    if (!is_op(node_at(at), "add")) return;
    const Node add = node_at(at);
    if (add.inputs[0].shape() != add.inputs[1].shape() || !std::ranges::all_of(add.inputs, is_dense)) return;
    if (add_products(at, add)) return;
    for (const int side : {1, 0}) {
      if (add_to_product(at, add, side) || add_to_norm_gradient(at, add, side)) return;
    }
  }

  void join_activation(size_t at) {
    const Node node = node_at(at);
    const bool backward = is_op(node, "activation_gradient");
    if (!backward && !is_op(node, "activation")) return;
    const auto function = node.get<Activation>();
    if (node.inputs[1].defined() || !can_finish(function) || !is_narrow(node.inputs[0])) return;
    const Tensor& sum = node.inputs[backward ? 2 : 0];
    std::optional<Found> found = product_of(sum, backward);
    if (!found || !same_view(sum, found->product.result)) return;
    JoinedProduct& product = found->product;
    product.finish = backward ? Finish::times_slope : Finish::activate;
    product.function = function;
    product.result = node.outputs[0];
    if (backward || !has_one_use(sum)) product.before = node.inputs[0];
    backward ? move_down(*found, at) : move_up(*found, at);
  }

 private:
  struct Found {
    size_t step;
    JoinedProduct product;
  };

  const Node& node_at(size_t at) const { return rewrite_.steps[at].node; }
  bool has_one_use(const Tensor& tensor) const { return uses_.at(storage_of(tensor)).size() == 1; }

  static bool is_whole(const Tensor& view, const Tensor& output) {
    return view.storage() == output.storage() && view.is_contiguous() && view.count() == output.count();
  }

  void note(size_t at) {
    const Node& node = node_at(at);
    if (node.op == nullptr) return;
    for (const Tensor& output : node.outputs) last_write_[storage_of(output)] = at;
    for (const int input : node.op->writes) last_write_[storage_of(node.inputs[input])] = at;
    for (const Tensor& input : node.inputs) last_read_[storage_of(input)] = at;
  }

  using Times = std::unordered_map<const Storage*, size_t>;

  static bool is_after(const Times& times, const Tensor& tensor, size_t step) {
    const auto found = times.find(storage_of(tensor));
    return tensor.defined() && found != times.end() && found->second > step;
  }

  /// The product that gave all of `value`, if its operands are still as they were.
  std::optional<Found> product_of(const Tensor& value, bool as_only_use = true) const {
    const auto writer = last_write_.find(storage_of(value));
    if (!value.defined() || writer == last_write_.end() || (as_only_use && !has_one_use(value))) return std::nullopt;
    const Node& node = node_at(writer->second);
    if (!is_op(node, "joined_product")) return std::nullopt;
    Found found = {writer->second, JoinedProduct::of(node)};
    const auto has_changed = [&](const Tensor& input) { return is_after(last_write_, input, found.step); };
    if (!is_whole(value, found.product.result) || found.product.finish != Finish::none || found.product.scale.defined())
      return std::nullopt;
    return std::ranges::any_of(node.inputs, has_changed) ? std::nullopt : std::optional(std::move(found));
  }

  /// The product takes the place of the step `at`, or makes it needless from where it is.
  void move_down(const Found& found, size_t at) {
    rewrite_.remove(found.step);
    rewrite_.change(at) = found.product.node();
  }

  void move_up(const Found& found, size_t at) {
    rewrite_.remove(at);
    rewrite_.change(found.step) = found.product.node();
  }

  bool add_products(size_t at, const Node& add) {
    std::optional<Found> first = product_of(add.inputs[0]);
    const std::optional<Found> second = product_of(add.inputs[1]);
    if (!first || !second) return false;
    JoinedProduct& sum = first->product;
    const JoinedProduct& other = second->product;
    if (sum.result.shape() != other.result.shape() || sum.sizes.a_transposed != other.sizes.a_transposed ||
        sum.sizes.b_transposed != other.sizes.b_transposed || sum.terms.size() + other.terms.size() > most_terms ||
        other.bias.defined() || other.addend.defined()) {
      return false;
    }
    sum.terms.insert(sum.terms.end(), other.terms.begin(), other.terms.end());
    sum.result = add.outputs[0].reshape(sum.result.shape());
    rewrite_.remove(second->step);
    move_down(*first, at);
    return true;
  }

  bool add_to_product(size_t at, const Node& add, int side) {
    std::optional<Found> found = product_of(add.inputs[side]);
    if (!found || found->product.addend.defined()) return false;
    found->product.addend = add.inputs[1 - side];
    found->product.result = add.outputs[0].reshape(found->product.result.shape());
    move_down(*found, at);
    return true;
  }

  bool add_to_norm_gradient(size_t at, const Node& add, int side) {
    if (at == 0 || !is_op(node_at(at - 1), "norm_gradient") || node_at(at - 1).inputs.size() > 3) return false;
    Node joined = node_at(at - 1);
    joined.inputs.push_back(add.inputs[1 - side]);
    if (!same_view(add.inputs[side], joined.outputs[0]) || !has_one_use(add.inputs[side])) return false;
    const auto is_own = [&](const Tensor& output) { return output.storage() == joined.inputs[3].storage(); };
    if (!is_mixable_norm(joined) || std::ranges::any_of(joined.outputs, is_own)) return false;
    joined.outputs[0] = add.outputs[0];
    rewrite_.remove(at - 1);
    rewrite_.change(at) = std::move(joined);
    return true;
  }

  void scale(size_t at) {
    const Node& multiply = node_at(at);
    std::optional<Found> found = product_of(multiply.inputs[0]);
    if (!found || !found->product.is_thin() || multiply.inputs[1].rank() != 0) return;
    found->product.scale = multiply.inputs[1];
    found->product.result = multiply.outputs[0].reshape(found->product.result.shape());
    move_down(*found, at);
  }

  /// The product stays where its factors are fresh.
  void accumulate(size_t at) {
    const Tensor sum = node_at(at).inputs[0];
    std::optional<Found> found = product_of(node_at(at).inputs[1]);
    if (!found || found->product.addend.defined() || found->product.bias.storage() == sum.storage()) return;
    if (is_after(last_write_, sum, found->step) || is_after(last_read_, sum, found->step)) return;
    found->product.addend = sum;
    found->product.result = {};
    last_write_[storage_of(sum)] = at;
    move_up(*found, at);
  }

  const Rewrite& rewrite_;
  std::unordered_map<const Storage*, std::vector<Use>> uses_;
  Times last_write_;
  Times last_read_;
};

}  // namespace

void join_sums(Rewrite& rewrite) { Joiner(rewrite).walk(&Joiner::join_sum); }
void join_activations(Rewrite& rewrite) { Joiner(rewrite).walk(&Joiner::join_activation); }

}  // namespace treadle::cuda

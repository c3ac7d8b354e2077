// Reading the tape, from its last entry to its first.
#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "treadle/base/format.h"
#include "treadle/base/interrupt.h"
#include "treadle/core/tape.h"

namespace treadle::tape {
namespace {

/// A node's gradient so far.
class Total {
 public:
  void add(const Tensor& gradient, bool owned) {
    owned_ = owned || whole_.defined();
    whole_ = whole_.defined() ? arithmetic().add(whole_, gradient) : gradient;
  }

  /// Slices wait, so that those that do not overlap are joined by one op.
  void add_slice(const Tensor& gradient, Place place) {
    slices_.emplace(std::pair(place.dimension, place.begin), gradient);
  }

  const Tensor& finish(const GradientNode& node) {
    while (!slices_.empty()) add(join_slices(node), true);
    return whole_;
  }

  bool owned() const { return owned_; }

 private:
  using Slices = std::multimap<std::pair<int, int64_t>, Tensor>;  // by dimension and beginning

  Tensor join_slices(const GradientNode& node) {
    const int dimension = slices_.begin()->first.first;
    const Tensor zeros = zeros_view(node.spec, *node.backend);
    std::vector<Tensor> parts;
    Slices others;
    int64_t end = 0;
    for (const auto& [place, gradient] : slices_) {
      const auto [along, begin] = place;
      if (along != dimension || begin < end) {
        others.emplace(place, gradient);
        continue;
      }
      if (begin > end) parts.push_back(zeros.slice(dimension, end, begin));
      parts.push_back(gradient);
      end = begin + gradient.size(dimension);
    }
    if (end < zeros.size(dimension)) parts.push_back(zeros.slice(dimension, end, zeros.size(dimension)));
    slices_ = std::move(others);
    return arithmetic().concatenate(parts, dimension);
  }

  Tensor whole_;
  bool owned_ = false;
  Slices slices_;
};

bool broadcasts(const Shape& from, const Shape& to) {
  return from.size() <= to.size() &&
         std::equal(from.rbegin(), from.rend(), to.rbegin(), [](int64_t a, int64_t b) { return a == b || a == 1; });
}

class Walk {
 public:
  Walk(const std::vector<Tensor>& outputs, const Pass& pass) : pass_(pass), nodes_(reach(outputs, pass.since)) {
    for (const auto& node : nodes_) plan(*node);
  }

  void seed(const std::vector<Tensor>& outputs, const std::vector<Tensor>& output_gradients) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto state = states_.find(outputs[i].gradient_node().get());
      if (state != states_.end() && output_gradients[i].defined()) state->second.total.add(output_gradients[i], false);
    }
    for (const auto& node : nodes_) {
      if (const auto state = states_.find(node.get()); state != states_.end() && state->second.readers == 0) {
        complete(*node);
      }
    }
  }

  void run() {
    for (auto visit = visits_.rbegin(); visit != visits_.rend(); ++visit) {
      check_interrupt();
      apply(*visit);
      Entry& entry = *visit->entry;
      if (!pass_.keep_tape && !entry.is_view) entry.rule = nullptr;
      for (size_t i = 0; i < entry.sources.size(); ++i) {
        if (visit->needed[i] && --states_.at(entry.sources[i].get()).readers == 0) complete(*entry.sources[i]);
      }
    }
  }

 private:
  struct State {
    Total total;
    int64_t readers = 0;   // that have yet to add to the total
    bool goes_on = false;  // to its entry's rule
  };

  struct Visit {
    Entry* entry;
    std::vector<bool> needed;            // for each input
    std::vector<GradientNode*> outputs;  // those that the pass reaches
  };

  /// A node gets a state if it is wanted or leads to one that is. Those of one entry come one after the other.
  void plan(GradientNode& node) {
    if (pass_.wants(node)) states_[&node];
    if (node.entry == nullptr || node.time < pass_.since) return;
    if (visits_.empty() || visits_.back().entry != node.entry.get()) {
      Visit visit{.entry = node.entry.get()};
      for (const auto& source : node.entry->sources) {
        const auto state = states_.find(source.get());
        visit.needed.push_back(state != states_.end());
        if (state != states_.end()) ++state->second.readers;
      }
      if (std::ranges::count(visit.needed, true) == 0) return;
      if (!node.entry->rule) {
        fail(ErrorKind::invalid_argument,
             "{}: an earlier backward pass let go of what it saved. Compute it again, or give that pass `keep_tape` "
             "(in Python, `retain_graph`).",
             node.entry->name);
      }
      visits_.push_back(std::move(visit));
    }
    visits_.back().outputs.push_back(&node);
    states_[&node].goes_on = true;
  }

  void complete(GradientNode& node) {
    if (!pass_.wants(node)) return;
    State& state = states_.at(&node);
    const Tensor gradient = state.total.finish(node);
    if (gradient.defined()) pass_.deliver(node, gradient, state.total.owned() && !state.goes_on);
    state.total = {};
    if (gradient.defined() && state.goes_on) state.total.add(gradient, false);
  }

  void apply(const Visit& visit) {
    const Entry& entry = *visit.entry;
    std::vector<Tensor> given(entry.outputs);
    bool owned = false;
    for (GradientNode* output : visit.outputs) {
      Total total = std::exchange(states_.at(output).total, {});
      given[output->output] = total.finish(*output);
      owned = total.owned();
    }
    if (std::ranges::none_of(given, &Tensor::defined)) return;
    std::vector<Tensor> results = entry.rule(given, visit.needed);
    results.resize(entry.sources.size());
    std::unordered_map<const Storage*, int> holders;
    for (const Tensor& x : results) ++holders[x.storage().get()];
    for (const Tensor& x : given) holders[x.storage().get()] += entry.is_view && owned ? 0 : 1;
    for (size_t i = 0; i < results.size(); ++i) {
      if (visit.needed[i]) hand_over(entry, i, results[i].detach(), holders[results[i].storage().get()] == 1);
    }
  }

  void hand_over(const Entry& entry, size_t index, const Tensor& gradient, bool owned) {
    const GradientNode& source = *entry.sources[index];
    Total& total = states_.at(&source).total;
    if (entry.slice) return total.add_slice(gradient, *entry.slice);
    if (!gradient.defined()) {
      fail(ErrorKind::unsupported, "{}: it has no gradient for input {}, of shape {}. Detach that input.", entry.name,
           index + 1, to_string(source.spec.shape));
    }
    if (!broadcasts(source.spec.shape, gradient.shape())) {
      fail(ErrorKind::invalid_argument, "{}: its rule gave {} for input {}, of shape {}.", entry.name,
           to_string(gradient), index + 1, to_string(source.spec.shape));
    }
    const Tensor fitted = arithmetic().reduce_to(gradient, source.spec);
    total.add(fitted, owned || fitted.storage() != gradient.storage());
  }

  const Pass& pass_;
  std::vector<std::shared_ptr<GradientNode>> nodes_;
  std::unordered_map<const GradientNode*, State> states_;
  std::vector<Visit> visits_;  // the oldest first
};

}  // namespace

std::vector<std::shared_ptr<GradientNode>> reach(const std::vector<Tensor>& outputs, uint64_t since) {
  std::vector<std::shared_ptr<GradientNode>> nodes;
  std::unordered_set<const GradientNode*> seen;
  const auto meet = [&](const std::shared_ptr<GradientNode>& node) {
    if (node != nullptr && seen.insert(node.get()).second) nodes.push_back(node);
  };
  for (const Tensor& output : outputs) meet(output.gradient_node());
  for (size_t next = 0; next < nodes.size(); ++next) {
    const GradientNode& node = *nodes[next];
    if (node.entry != nullptr && node.time >= since) std::ranges::for_each(node.entry->sources, meet);
  }
  std::ranges::sort(nodes, {}, [](const auto& node) { return std::pair(node->time, node->output); });
  return nodes;
}

void run(const std::vector<Tensor>& outputs, const std::vector<Tensor>& output_gradients, const Pass& pass) {
  const NoGradient untaped;
  Walk walk(outputs, pass);
  walk.seed(outputs, output_gradients);
  walk.run();
}

}  // namespace treadle::tape

#include "treadle/models/split.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "treadle/base/format.h"

namespace treadle {
namespace {

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('.')); }

}  // namespace

ModelPart ModelPart::of(const WeightRequest& request) {
  const bool has_siblings = request.mobility == Mobility::experts || request.mobility == Mobility::mlp;
  const std::string layer = parent_of(request.name);
  return {.mobility = request.mobility, .path = has_siblings ? parent_of(layer) : layer};
}

void Split::add(const WeightRequest& request, uint64_t bytes) {
  if (request.mobility == Mobility::fixed) return;
  parts_.try_emplace(ModelPart::of(request), Size{.place = parts_.size()}).first->second.bytes += bytes;
}

void Split::move(uint64_t bytes) {
  std::vector<std::pair<ModelPart, Size>> order(parts_.begin(), parts_.end());
  std::ranges::sort(order, {}, [](const auto& part) { return std::pair(part.first.mobility, ~part.second.place); });
  for (const auto& [part, size] : order) {
    if (moved_bytes_ < bytes && moved_.insert(part).second) moved_bytes_ += size.bytes;
  }
}

std::string Split::describe_moved() const {
  std::vector<std::string> phrases;
  const auto add = [&](Mobility mobility, fmt::format_string<const int64_t&, const int64_t&> pattern) {
    const int64_t moved = std::ranges::count(moved_, mobility, &ModelPart::mobility);
    const int64_t all = std::ranges::count(parts_, mobility, [](const auto& part) { return part.first.mobility; });
    if (moved > 0) phrases.push_back(formatted(pattern, moved, all));
  };
  if (!moved_.empty() && moved_.begin()->mobility == Mobility::table) phrases.emplace_back("the embedding");
  add(Mobility::experts, "the experts of {} of {} layers");
  add(Mobility::mlp, "{} of {} MLPs");
  add(Mobility::linear, "{} of {} other matrices");
  std::string text;
  for (size_t i = 0; i < phrases.size(); ++i)
    text += (i == 0 ? "" : i + 1 < phrases.size() ? ", " : " and ") + phrases[i];
  return text;
}

}  // namespace treadle

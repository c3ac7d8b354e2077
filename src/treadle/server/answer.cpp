#include "treadle/server/answer.h"

#include <algorithm>
#include <ctime>
#include <random>

#include "treadle/base/format.h"

namespace treadle::server {

std::string Choice::joined(Block::Kind kind) const {
  std::string text;
  for (const Block& block : blocks) {
    if (block.kind == kind) text += block.text;
  }
  return text;
}

int64_t Choice::calls() const { return std::ranges::count(blocks, Block::Kind::call, &Block::kind); }

int64_t seconds_since_1970() { return std::time(nullptr); }

std::string random_id() {
  thread_local std::mt19937_64 generator = [] {
    std::random_device device;
    std::seed_seq seed{device(), device(), device(), device()};
    return std::mt19937_64(seed);
  }();
  return formatted("{:016x}{:08x}", generator(), generator() >> 32);
}

void Writer::write_event(std::string_view type, Json::Object members) {
  members.emplace(members.begin(), "type", type);
  write(formatted("event: {}\n", type));
  write_data(std::move(members));
}

}  // namespace treadle::server

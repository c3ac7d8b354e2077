#pragma once

#include <cstddef>

namespace treadle {

/// Asks for huge pages behind the part of a range that can have them. The system may decline.
void prefer_huge_pages(void* start, size_t bytes);

/// `reserve` for a vector or string that will be filled: the faults of small pages can cost more than the filling.
template <class Container>
void reserve_on_huge_pages(Container& container, size_t count) {
  container.reserve(count);
  prefer_huge_pages(container.data(), count * sizeof(*container.data()));
}

}  // namespace treadle

// In the test programs, `new` gives memory that is full of set bits, with more of them behind it, and `delete` checks
// those. So a value that was never written, or is read past the end, is NaN, -1 or a bad pointer, and a write past the
// end stops the program. A sanitizer does this better, and is left alone.
#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

namespace {

constexpr size_t guard_bytes = 64;        // the widest vector
constexpr size_t most_filled = 64 << 10;  // the pages of a larger block stay untouched
constexpr unsigned char set_bits = 0xFF;

/// The size that was asked for is in the block's last bytes.
unsigned char* size_in(void* block) {
  return static_cast<unsigned char*>(block) + malloc_usable_size(block) - sizeof(size_t);
}

void* allocate(size_t size, size_t alignment) {
  void* block = nullptr;
  if (size > SIZE_MAX / 2 || posix_memalign(&block, alignment, size + guard_bytes + sizeof size) != 0) {
    throw std::bad_alloc();
  }
  const size_t first = size <= most_filled ? 0 : size;
  std::memset(static_cast<unsigned char*>(block) + first, set_bits, size + guard_bytes - first);
  std::memcpy(size_in(block), &size, sizeof size);
  return block;
}

void release(void* block) {
  if (block == nullptr) return;
  auto* const bytes = static_cast<unsigned char*>(block);
  size_t size = 0;
  std::memcpy(&size, size_in(block), sizeof size);
  const bool is_whole = size <= size_in(block) - bytes - guard_bytes && bytes[size] == set_bits &&
                        std::memcmp(bytes + size, bytes + size + 1, guard_bytes - 1) == 0;
  if (!is_whole) {
    std::fputs("Something wrote past the end of a block of the heap.\n", stderr);
    std::abort();
  }
  std::memset(block, set_bits, std::min(size, most_filled));
  asm volatile("" : : "r"(block) : "memory");  // or that is dropped as useless
  std::free(block);
}

}  // namespace

// The library's other forms call these.
void* operator new(size_t size) { return allocate(size, __STDCPP_DEFAULT_NEW_ALIGNMENT__); }
void* operator new(size_t size, std::align_val_t alignment) {
  return allocate(size, std::max(static_cast<size_t>(alignment), sizeof(void*)));
}
void operator delete(void* block) noexcept { release(block); }
void operator delete(void* block, size_t /*size*/) noexcept { release(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { release(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept { release(block); }

// Quantizes raw f32 values on one thread, and prints the milliseconds that took. quantizers.py runs it.
//
//   encode_matrix FORMAT VALUES OUTPUT
#include <chrono>
#include <cstring>
#include <iostream>
#include <vector>

#include "treadle/base/file.h"
#include "treadle/base/format.h"
#include "treadle/quant/codec.h"

namespace treadle {
namespace {

void run(const std::vector<std::string>& arguments) {
  const std::optional<DType> dtype = arguments.size() == 3 ? find_dtype(arguments[0]) : std::nullopt;
  if (!dtype) fail(ErrorKind::invalid_argument, "Usage: encode_matrix FORMAT VALUES OUTPUT");
  const std::string input = read_file(arguments[1]);
  std::vector<float> values(input.size() / sizeof(float));
  std::memcpy(values.data(), input.data(), values.size() * sizeof(float));
  std::string output(byte_size(*dtype, std::ssize(values)), '\0');
  const auto start = std::chrono::steady_clock::now();
  quant::encode(*dtype, values, reinterpret_cast<std::byte*>(output.data()));
  std::cout << std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() << '\n';
  write_file(arguments[2], output);
}

}  // namespace
}  // namespace treadle

int main(int count, char** values) {
  try {
    treadle::run({values + 1, values + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "encode_matrix: " << error.what() << '\n';
    return 1;
  }
}

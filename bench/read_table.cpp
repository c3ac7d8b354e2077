// Prints the milliseconds that reading a table and typing its columns take: read_table FILE THREADS
#include <cstdio>
#include <exception>

#include "treadle/base/trace.h"
#include "treadle/ml/table/inference.h"
#include "treadle/ml/table/totals.h"

int main(int count, char** arguments) try {
  using namespace treadle;
  if (count != 3) {
    std::fputs("usage: read_table FILE THREADS\n", stderr);
    return 2;
  }
  const double start_ms = now_ms();
  ThreadPool pool(std::stoi(arguments[2]));
  Table table = read_table(arguments[1], {.threads = pool.workers()});
  ml::leave_out_totals(table);
  ml::infer_columns(table, {}, pool);
  std::printf("%.1f\n", now_ms() - start_ms);
} catch (const std::exception& error) {
  std::fprintf(stderr, "read_table: %s\n", error.what());
  return 1;
}

// The only code that links MPI, so that the program starts on a machine without it.
#include <mpi.h>

#include "treadle/train/mpi_plugin.h"

namespace {

// MPI's default handler ends the whole job on an error, so no call here returns one.

void start(int* rank, int* ranks) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, ranks);
}

void sum_floats(float* values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void sum_doubles(double* values, int count) {
  MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

void broadcast(void* bytes, int count) { MPI_Bcast(bytes, count, MPI_BYTE, 0, MPI_COMM_WORLD); }

void finish() { MPI_Finalize(); }

}  // namespace

extern "C" const treadle::train::MpiPlugin treadle_mpi_1 = {start, sum_floats, sum_doubles, broadcast, finish};

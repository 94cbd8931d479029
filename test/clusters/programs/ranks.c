#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int rank, size, total;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const char *cards = getenv("CUDA_VISIBLE_DEVICES");
  printf("%d/%d total=%d threads=%s cards=%s\n", rank, size, total, getenv("OMP_NUM_THREADS"), cards ? cards : "");
  return MPI_Finalize();
}

/* jobs NAME: small MPI jobs, correct and not. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int rank, size;

/* Large enough that it is copied straight between the processes. */
static int sums(void) {
  enum { kCount = 1 << 18 };
  static int values[kCount];
  for (int i = 0; i < kCount; ++i) values[i] = rank + i;
  MPI_Allreduce(MPI_IN_PLACE, values, kCount, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  return values[kCount - 1] != size * (kCount - 1) + size * (size - 1) / 2;
}

static int barrier_against_all_reduce(void) {
  int value = 1;
  if (rank == 0) MPI_Barrier(MPI_COMM_WORLD);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank != 0) MPI_Barrier(MPI_COMM_WORLD);
  return 0;
}

static int first_message_is_from(int expected) {
  if (rank != 0) return MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  int first = 0, other = 0;
  MPI_Recv(&first, 1, MPI_INT, expected, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int i = 2; i < size; ++i) MPI_Recv(&other, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (first != 1) fprintf(stderr, "rank %d answered first\n", first);
  return first != 1;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const char* name = argc > 1 ? argv[1] : "";
  MPI_Comm copy;
  if (strcmp(name, "split") == 0) MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &copy);  // MPICH's has a frame of 128 KiB.
  const int failed = strcmp(name, "hang") == 0         ? barrier_against_all_reduce()
                     : strcmp(name, "any_source") == 0 ? first_message_is_from(MPI_ANY_SOURCE)
                     : strcmp(name, "one_source") == 0 ? first_message_is_from(1)
                                                       : sums();
  if (failed) abort();
  return MPI_Finalize();
}

// Stands for libnccl_static.a, which few distributions ship. It has NCCL's names, and none of its functions may run.
#include <stdlib.h>

#ifndef VERSION
#define VERSION 0
#endif

#define DEFINE(name)                 \
  int name(void) { exit(__LINE__); } \
  int p##name(void) __attribute__((weak, alias(#name)));

DEFINE(ncclGetUniqueId)
DEFINE(ncclCommInitAll)
DEFINE(ncclCommCount)
DEFINE(ncclCommUserRank)
DEFINE(ncclGroupStart)
DEFINE(ncclGroupEnd)
DEFINE(ncclAllReduce)
DEFINE(ncclSend)
DEFINE(ncclRecv)

int ncclGetVersion(int* version) {
  *version = VERSION;
  return 0;
}

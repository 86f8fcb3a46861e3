// Prints what must be the same on every machine for a schedule to replay there.
#include <stdio.h>
#include <sys/auxv.h>

int main(void) {
  const unsigned long* random_bytes = (const unsigned long*)getauxval(AT_RANDOM);
  printf("%p %lx\n", (void*)&random_bytes, random_bytes[1]);
  return 0;
}

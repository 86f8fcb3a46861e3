// Prints what rdrand and rdseed give in each width. With an argument, it does so from that library too.
#include <dlfcn.h>
#include <stdio.h>

__attribute__((constructor)) static void print_numbers(void) {
  unsigned long wide = 0, word = -1, half = -1;
  unsigned char given = 0;
  __asm__ volatile("rdrand %%r11; setc %1; mov %%r11, %0" : "=r"(wide), "=r"(given) : : "r11");
  __asm__ volatile("rdseed %k0" : "+r"(word));
  __asm__ volatile("rdrand %w0" : "+r"(half));
  printf("%d %016lx %016lx %016lx\n", given, wide, word, half);
}

int main(int argc, char** argv) { return argc > 1 && dlopen(argv[1], RTLD_NOW) == NULL; }

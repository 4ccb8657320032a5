/* Stands in for a Boundary KMS plugin. It needs glibc's loader to start, and so little
 * of glibc itself that musl can serve it through the links of Alpine's libc6-compat. */
#include <stdio.h>

int main(void) {
    return puts("tfrepro's stand-in for a Boundary KMS plugin") < 0;
}

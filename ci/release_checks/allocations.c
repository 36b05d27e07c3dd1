/* Linked with --wrap, this counts the allocations of proxim's modules, and makes a chosen one fail. */
#include <stdlib.h>

_Atomic long live_count, failure_countdown;

static int should_fail(void) { return --failure_countdown == 0; }
static void *count_allocation(void *memory) { live_count += memory != NULL; return memory; }

void *__wrap_malloc(size_t size) { return should_fail() ? NULL : count_allocation(malloc(size)); }
void *__wrap_calloc(size_t count, size_t size) { return should_fail() ? NULL : count_allocation(calloc(count, size)); }
void *__wrap_realloc(void *old, size_t size) { return !old ? __wrap_malloc(size) : should_fail() ? NULL : realloc(old, size); }
void __wrap_free(void *memory) { live_count -= memory != NULL; free(memory); }

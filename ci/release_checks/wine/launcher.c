/* Replaces cl.exe, clang-cl.exe and link.exe under Wine, and forwards the call to tool.py. */
#include <stdlib.h>

int __getmainargs(int *count, char ***arguments, char ***environment, int expand, int *mode);
int __wine_unix_spawnvp(char **arguments, int wait);

void start(void) {
    int count, mode = 0;
    char **arguments, **environment;
    __getmainargs(&count, &arguments, &environment, 0, &mode);
    char **command = calloc(count + 3, sizeof *command);
    command[0] = TOOL;
    command[1] = NAME;
    for (int i = 1; i < count; i++) command[i + 1] = arguments[i];
    exit(__wine_unix_spawnvp(command, 1));
}

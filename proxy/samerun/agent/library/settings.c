/* Reads the settings: items that are ended by 0x1f, each a letter and a value. */
#include "library.h"

#include <stdlib.h>

static struct settings current;
static bool is_loaded;
static char whole[16384], items[16384];

static long number(const char *text) {
    long value = 0, sign = *text == '-' ? -1 : 1;
    for (text += sign < 0; *text >= '0' && *text <= '9' && value < 100000000000L; text++)
        value = value * 10 + (*text - '0');
    return sign * value;
}

static void append(struct list *list, char *item) {
    if (list->count < MOST_LISTED) list->items[list->count++] = item;
}

static void take(char letter, char *value) {
    switch (letter) {
    case 'l': current.library = value; break;
    case 's': current.control = value; break;
    case 'i': current.intercepts = true; break;
    case 'o': current.is_only_seal = true; break;
    case 'p': current.proxy_port = number(value); break;
    case 'r': current.redirect_port = number(value); break;
    case 't': current.clock_offset = number(value); break;
    case 'v': append(&current.variables, value); break;
    case 'c': append(&current.commands, value); break;
    case 'x': append(&current.stub, value); break;
    }
}

/* An agent that --preload forks is never executed, and calls this when it has been given its own settings. */
EXPORT void samerun_load_settings(void) {
    const char *text = getenv(SETTINGS_VARIABLE);
    current = (struct settings){.library = "", .control = ""};
    is_loaded = true;
    if (!text || !*text || sizeof SETTINGS_VARIABLE + strlen(text) >= sizeof whole) return;
    strcpy(items, text); /* first, since `text` lies in `whole` once that has been put back in the environment */
    current.variable = strcat(strcpy(whole, SETTINGS_VARIABLE "="), items);
    for (char *item = items, *end; (end = strchr(item, 0x1f)); item = end + 1) {
        *end = '\0';
        if (*item) take(*item, item + 1);
    }
}

/* Settings that a hook has loaded stay, since another library's constructor may have started threads that read them. */
__attribute__((constructor)) static void load_at_start(void) {
    if (!current.variable) samerun_load_settings();
}

const struct settings *settings(void) {
    if (!is_loaded) samerun_load_settings(); /* another library's constructor has called a hook */
    return &current;
}

void *next_function(const char *name) {
#ifdef __GLIBC__
    /* dlsym may give a function's oldest version, whose types are laid out otherwise or which acts otherwise. */
    static const char *const versions[][2] = {{"pthread_cond_timedwait", "GLIBC_2.3.2"},
                                              {"timer_settime", "GLIBC_2.3.3"},
                                              {"posix_spawn", "GLIBC_2.15"},
                                              {"posix_spawnp", "GLIBC_2.15"}};
    for (size_t index = 0; index < sizeof versions / sizeof *versions; index++) {
        void *newer = strcmp(name, versions[index][0]) ? NULL : dlvsym(RTLD_NEXT, name, versions[index][1]);
        if (newer) return newer;
    }
#endif
    return dlsym(RTLD_NEXT, name);
}

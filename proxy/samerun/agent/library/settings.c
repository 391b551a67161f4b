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
EXPORT __attribute__((constructor)) void samerun_load_settings(void) {
    const char *text = getenv(SETTINGS_VARIABLE);
    current = (struct settings){.library = "", .control = ""};
    is_loaded = true;
    if (!text || !*text || sizeof SETTINGS_VARIABLE + strlen(text) >= sizeof whole) return;
    current.variable = strcat(strcpy(whole, SETTINGS_VARIABLE "="), text);
    for (char *item = strcpy(items, text), *end; (end = strchr(item, 0x1f)); item = end + 1) {
        *end = '\0';
        if (*item) take(*item, item + 1);
    }
}

const struct settings *settings(void) {
    if (!is_loaded) samerun_load_settings(); /* another library's constructor has called a hook */
    return &current;
}

void *next_function(const char *name) {
#ifdef __GLIBC__
    /* dlsym may give the version of 2002, whose condition variables are laid out otherwise. */
    void *newer = strcmp(name, "pthread_cond_timedwait") ? NULL : dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
    if (newer) return newer;
#endif
    return dlsym(RTLD_NEXT, name);
}

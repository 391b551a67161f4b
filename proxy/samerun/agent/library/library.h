/* The library that samerun preloads into an agent. It holds no policy: it asks samerun, or does as its settings say.
 *
 * Every hook may run after fork or vfork, in a signal handler, or on many threads at once. So none calls malloc, locks
 * or keeps a descriptor, and the settings are written only while the process has one thread.
 * __init__.py writes the settings, and samerun/intercept/messages.py reads the messages.
 */
#ifndef SAMERUN_LIBRARY_H
#define SAMERUN_LIBRARY_H

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/types.h>

#define EXPORT __attribute__((visibility("default")))
#define SETTINGS_VARIABLE "SAMERUN_LIBRARY"
#define MOST_LISTED 64

struct list {
    size_t count;
    char *items[MOST_LISTED];
};

struct settings {
    char *variable;        /* NAME=VALUE of the settings themselves; NULL if the library is off */
    const char *library;   /* this file's path */
    const char *control;   /* the abstract name of samerun's socket */
    bool intercepts;       /* whether samerun is asked about connections and lookups */
    bool is_only_seal;     /* whether loopback, too, is refused once samerun has gone */
    long proxy_port;       /* on loopback; a connection to it needs no question */
    long redirect_port;    /* on loopback; where samerun sends the connections that it takes */
    long clock_offset;     /* seconds */
    struct list variables; /* NAME=VALUE, which a child gets if it lacks NAME */
    struct list commands;  /* globs on a command line */
    struct list stub;      /* what is run in place of such a command */
};

const struct settings *settings(void);

/* The function that a hook hides. It is looked up as the library loads, since dlsym is not safe after vfork. */
void *next_function(const char *name);
#define HIDES(name)                                                                                                    \
    static __typeof__(name) *next_##name;                                                                              \
    __attribute__((constructor)) static void find_##name(void) { next_##name = next_function(#name); }
#define NEXT(name) (next_##name ? next_##name : (__typeof__(name) *)next_function(#name))

struct message {
    size_t size;
    char bytes[2048]; /* the first is its kind, and what does not fit is left out */
};

struct reply {
    int code;
    char bytes[128];
};

#define GO_ON (-1) /* a reply's code: do what would be done without samerun */

void add_bytes(struct message *message, const void *bytes, size_t size);
void add_text(struct message *message, const char *text);
/* Gives how many bytes the reply has after its code, or -1 if samerun has gone. A descriptor of -1 is none. */
ssize_t ask(const struct message *message, int descriptor, struct reply *reply);
/* Never waits. Both leave errno as it was. */
void tell(const struct message *message);

#endif

/* Starting programs: each gets the library and samerun's variables back, and a named command becomes the stub. */
#include "library.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define MOST_ON_STACK 4096 /* pointers; a thread's stack may be as small as 64 KB */

HIDES(execve)
HIDES(execvpe)
HIDES(fexecve)
HIDES(posix_spawn)
HIDES(posix_spawnp)
HIDES(system)
HIDES(popen)

/* One way to start a program. The last three are posix_spawn's, and `descriptor` is fexecve's. */
struct start {
    enum { EXECVE, EXECVPE, FEXECVE, SPAWN, SPAWNP } way;
    const char *file;
    int descriptor;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

static size_t count(char *const *words) {
    size_t number = 0;
    while (words && words[number]) number++;
    return number;
}

static bool has_name_of(const char *entry, const char *other) {
    return strncmp(entry, other, strcspn(other, "=") + 1) == 0;
}

static char *find(char *const *environment, const char *like) {
    for (; environment && *environment; environment++)
        if (has_name_of(*environment, like)) return *environment;
    return NULL;
}

/* Whether the words, joined by spaces, match a glob with * and ?. fnmatch may allocate, and needs them joined. */
static bool matches(const char *glob, char *const *words) {
    const char *at = *words, *star = NULL, *star_at = NULL;
    char *const *star_words = NULL;
    while (*at || words[1]) {
        if (*glob == '*') {
            star = ++glob, star_at = at, star_words = words;
        } else if (*glob == '?' || *glob == (*at ? *at : ' ')) {
            glob++, at = *at ? at + 1 : *++words;
        } else if (star) {
            star_at = *star_at ? star_at + 1 : *++star_words;
            glob = star, at = star_at, words = star_words;
        } else {
            return false;
        }
    }
    return glob[strspn(glob, "*")] == '\0';
}

static bool is_named_command(char *const *arguments) {
    for (size_t index = 0; count(arguments) && index < settings()->commands.count; index++)
        if (matches(settings()->commands.items[index], arguments)) return true;
    return false;
}

static int run(struct start start, char *const *arguments, char *const *environment) {
    switch (start.way) {
    case EXECVE: return NEXT(execve)(start.file, arguments, environment);
    case EXECVPE: return NEXT(execvpe)(start.file, arguments, environment);
    case FEXECVE: return NEXT(fexecve)(start.descriptor, arguments, environment);
    case SPAWN: return NEXT(posix_spawn)(start.pid, start.file, start.actions, start.attributes, arguments, environment);
    default: return NEXT(posix_spawnp)(start.pid, start.file, start.actions, start.attributes, arguments, environment);
    }
}

/* The stub is given the file and then the command's own words. With no settings, the library is off from there on. */
static int run_stub(struct start start, char *const *arguments, char *const *environment, char **room) {
    const struct list *stub = &settings()->stub;
    size_t words = count(arguments), kept = 0;
    char **stub_arguments = room, **stub_environment = room + stub->count + words + 2;
    memcpy(stub_arguments, stub->items, stub->count * sizeof(char *));
    stub_arguments[stub->count] = (char *)start.file;
    memcpy(stub_arguments + stub->count + 1, arguments, (words + 1) * sizeof(char *));
    for (; environment && *environment; environment++)
        if (!has_name_of(*environment, settings()->variable)) stub_environment[kept++] = *environment;
    stub_environment[kept] = NULL;
    start.way = start.way == SPAWN || start.way == SPAWNP ? SPAWN : EXECVE;
    start.file = stub->items[0];
    return run(start, stub_arguments, stub_environment);
}

static bool has_library(const char *list) {
    for (size_t size; *list; list += size + (list[size] != '\0')) {
        size = strcspn(list, ": ");
        if (size == strlen(settings()->library) && strncmp(list, settings()->library, size) == 0) return true;
    }
    return false;
}

static size_t size_with_library(const char *theirs) {
    return (theirs ? strlen(theirs) : 0) + sizeof PRELOAD + 1 + strlen(settings()->library);
}

/* The user's own libraries stay, and stay first. `line` has `size_with_library` bytes. */
static char *with_library(char *line, char *theirs) {
    if (theirs && has_library(theirs + sizeof PRELOAD - 1)) return theirs;
    strcpy(line, theirs ? theirs : PRELOAD);
    if (line[sizeof PRELOAD - 1]) strcat(line, ":");
    return strcat(line, settings()->library);
}

static void tell_of(pid_t pid, const char *file) {
    struct message message = {1, "E"};
    add_bytes(&message, &pid, sizeof pid);
    add_text(&message, file);
    if (settings()->intercepts) tell(&message);
}

static int run_restored(struct start start, char *const *arguments, char *const *environment, char **restored) {
    const struct settings *given = settings();
    size_t size = 0;
    char *theirs = find(environment, PRELOAD);
    char *preload = (char *)(restored + count(environment) + given->variables.count + 3);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (!has_name_of(*entry, PRELOAD)) restored[size++] = *entry;
    restored[size++] = with_library(preload, theirs);
    if (!find(environment, given->variable)) restored[size++] = given->variable;
    for (size_t index = 0; index < given->variables.count; index++)
        if (!find(environment, given->variables.items[index])) restored[size++] = given->variables.items[index];
    restored[size] = NULL;

    if (start.way == SPAWN || start.way == SPAWNP) {
        pid_t pid;
        if (!start.pid) start.pid = &pid;
        int failure = run(start, arguments, restored);
        if (!failure) tell_of(*start.pid, start.file);
        return failure;
    }
    if (start.way == EXECVPE || (start.way == EXECVE && access(start.file, X_OK) == 0)) tell_of(getpid(), start.file);
    return run(start, arguments, restored);
}

/* The new lists lie on the stack, or if they are huge in a mapping, which a parent that used vfork is left with. */
static int start_program(struct start start, char *const *arguments, char *const *environment) {
    const struct settings *given = settings();
    if (!given->variable) return run(start, arguments, environment);
    bool is_stub = given->stub.count && start.way != FEXECVE && is_named_command(arguments);
    size_t pointers = count(environment) + 3;
    if (is_stub) pointers += given->stub.count + count(arguments);
    else pointers += given->variables.count + size_with_library(find(environment, PRELOAD)) / sizeof(char *) + 1;

    char *on_stack[pointers <= MOST_ON_STACK ? pointers : 1], **room = on_stack;
    if (pointers > MOST_ON_STACK)
        room = mmap(NULL, pointers * sizeof(char *), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) return start.way == SPAWN || start.way == SPAWNP ? errno : -1;
    int result = (is_stub ? run_stub : run_restored)(start, arguments, environment, room);
    if (room != on_stack) munmap(room, pointers * sizeof(char *));
    return result;
}

EXPORT int execve(const char *file, char *const arguments[], char *const environment[]) {
    return start_program((struct start){.way = EXECVE, .file = file}, arguments, environment);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[]) {
    return start_program((struct start){.way = EXECVPE, .file = file}, arguments, environment);
}

EXPORT int fexecve(int descriptor, char *const arguments[], char *const environment[]) {
    return start_program((struct start){.way = FEXECVE, .descriptor = descriptor}, arguments, environment);
}

EXPORT int execv(const char *file, char *const arguments[]) { return execve(file, arguments, environ); }

EXPORT int execvp(const char *file, char *const arguments[]) { return execvpe(file, arguments, environ); }

EXPORT int posix_spawn(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    return start_program((struct start){SPAWN, file, -1, pid, actions, attributes}, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) {
    return start_program((struct start){SPAWNP, file, -1, pid, actions, attributes}, arguments, environment);
}

/* The C library's own execl calls its execve directly, past any hook. */
static int start_listed(struct start start, const char *first, va_list rest, bool has_environment) {
    va_list counted;
    size_t words = 0;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, char *)) words++;
    va_end(counted);
    char *arguments[words + 1];
    arguments[0] = (char *)first;
    for (size_t index = 1; index <= words; index++) arguments[index] = va_arg(rest, char *);
    return start_program(start, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define LISTED(name, how, has_environment)                                                                             \
    EXPORT int name(const char *file, const char *first, ...) {                                                        \
        va_list rest;                                                                                                  \
        va_start(rest, first);                                                                                         \
        int result = start_listed((struct start){.way = how, .file = file}, first, rest, has_environment);             \
        va_end(rest);                                                                                                  \
        return result;                                                                                                 \
    }
LISTED(execl, EXECVE, false)
LISTED(execle, EXECVE, true)
LISTED(execlp, EXECVPE, false)

/* system and popen take no environment, so what the process has removed goes back into its own. They allocate anyway. */
static void restore_own_environment(void) {
    const struct settings *given = settings();
    if (!given->variable) return;
    char *theirs = find(environ, PRELOAD);
    char *preload = malloc(size_with_library(theirs));
    if (preload && with_library(preload, theirs) == preload) setenv("LD_PRELOAD", preload + sizeof PRELOAD - 1, 1);
    free(preload);
    if (!find(environ, given->variable)) putenv(given->variable);
    for (size_t index = 0; index < given->variables.count; index++)
        if (!find(environ, given->variables.items[index])) putenv(given->variables.items[index]);
}

EXPORT int system(const char *command) {
    restore_own_environment();
    return NEXT(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode) {
    restore_own_environment();
    return NEXT(popen)(command, mode);
}

/* Shows samerun the first of a process's output that may be JSON: it is how an MCP server is noticed. */
#include "library.h"

#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

HIDES(write)
HIDES(writev)

static bool has_told;
static struct stat first_output;

__attribute__((constructor)) static void remember_output(void) {
    int before = errno;
    fstat(STDOUT_FILENO, &first_output);
    errno = before;
}

/* A server may move its output to another descriptor, so that a stray print cannot reach it. */
static bool is_output(int descriptor) {
    struct stat file;
    if (!S_ISFIFO(first_output.st_mode) && !S_ISSOCK(first_output.st_mode)) return false;
    return fstat(descriptor, &file) == 0 && file.st_dev == first_output.st_dev && file.st_ino == first_output.st_ino;
}

static void notice(int descriptor, const char *bytes, size_t size) {
    if (!size || *bytes != '{' || __atomic_load_n(&has_told, __ATOMIC_RELAXED)) return;
    if (!settings()->intercepts || !is_output(descriptor)) return;
    __atomic_store_n(&has_told, true, __ATOMIC_RELAXED);
    struct message message = {1, "O"};
    pid_t pid = getpid();
    add_bytes(&message, &pid, sizeof pid);
    add_bytes(&message, &descriptor, sizeof descriptor);
    add_bytes(&message, bytes, size);
    tell(&message);
}

EXPORT ssize_t write(int descriptor, const void *bytes, size_t size) {
    ssize_t written = NEXT(write)(descriptor, bytes, size);
    if (written > 0) notice(descriptor, bytes, written);
    return written;
}

EXPORT ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    ssize_t written = NEXT(writev)(descriptor, parts, count);
    if (written > 0) notice(descriptor, parts->iov_base, parts->iov_len);
    return written;
}

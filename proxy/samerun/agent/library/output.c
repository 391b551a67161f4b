/* Shows samerun how a process's output starts, if that may be JSON: it is how an MCP server is noticed. */
#include "library.h"

#include <sys/uio.h>
#include <unistd.h>

HIDES(write)
HIDES(writev)

static bool has_written;

static void notice(const char *bytes, size_t size) {
    if (!size || __atomic_exchange_n(&has_written, true, __ATOMIC_RELAXED)) return;
    if (!settings()->intercepts || *bytes != '{') return;
    struct message message = {1, "O"};
    pid_t pid = getpid();
    add_bytes(&message, &pid, sizeof pid);
    add_bytes(&message, bytes, size);
    tell(&message);
}

EXPORT ssize_t write(int descriptor, const void *bytes, size_t size) {
    ssize_t written = NEXT(write)(descriptor, bytes, size);
    if (descriptor == STDOUT_FILENO && written > 0) notice(bytes, written);
    return written;
}

EXPORT ssize_t writev(int descriptor, const struct iovec *parts, int count) {
    ssize_t written = NEXT(writev)(descriptor, parts, count);
    if (descriptor == STDOUT_FILENO && written > 0) notice(parts->iov_base, parts->iov_len);
    return written;
}

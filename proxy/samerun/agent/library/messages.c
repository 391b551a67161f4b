/* Speaks to samerun. Each message has a connection of its own, so that there is nothing to share or to inherit. */
#include "library.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

HIDES(connect)

void add_bytes(struct message *message, const void *bytes, size_t size) {
    size_t room = sizeof message->bytes - message->size;
    if (size > room) size = room;
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

void add_text(struct message *message, const char *text) { add_bytes(message, text, strlen(text) + 1); }

/* Gives the connection on which the message went, or -1. */
static int deliver(const struct message *message, int descriptor, int flags) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(settings()->control, sizeof address.sun_path - 1);
    if (!length) return -1;
    memcpy(address.sun_path + 1, settings()->control, length);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;

    struct iovec part = {(void *)message->bytes, message->size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof descriptor)];
    } rights = {0};
    if (descriptor >= 0) {
        header.msg_control = rights.bytes;
        header.msg_controllen = sizeof rights.bytes;
        rights.aligned.cmsg_level = SOL_SOCKET;
        rights.aligned.cmsg_type = SCM_RIGHTS;
        rights.aligned.cmsg_len = CMSG_LEN(sizeof descriptor);
        memcpy(CMSG_DATA(&rights.aligned), &descriptor, sizeof descriptor);
    }

    int line = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0), failed;
    if (line < 0) return -1;
    do failed = NEXT(connect)(line, (struct sockaddr *)&address, size);
    while (failed && errno == EINTR);
    if (!failed) {
        do failed = sendmsg(line, &header, MSG_NOSIGNAL) < 0;
        while (failed && errno == EINTR);
    }
    if (!failed) return line;
    close(line);
    return -1;
}

ssize_t ask(const struct message *message, int descriptor, struct reply *reply) {
    int before = errno, line = deliver(message, descriptor, 0);
    ssize_t size = -1;
    *reply = (struct reply){0};
    if (line >= 0) {
        do size = recv(line, reply, sizeof *reply - 1, 0); /* the last byte ends any text */
        while (size < 0 && errno == EINTR);
        close(line);
    }
    errno = before;
    return size < (ssize_t)sizeof reply->code ? -1 : size - (ssize_t)sizeof reply->code;
}

void tell(const struct message *message) {
    int before = errno, line = deliver(message, -1, SOCK_NONBLOCK);
    if (line >= 0) close(line);
    errno = before;
}

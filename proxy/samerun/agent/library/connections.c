/* Connections and lookups. samerun is handed the socket itself, and connects it to the proxy if it so decides. */
#include "library.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

HIDES(connect)
HIDES(getpeername)
HIDES(recvfrom)
HIDES(listen)
HIDES(getaddrinfo)

/* Gives -1 unless it is an internet address. */
static long port_of(const struct sockaddr *address, socklen_t size, bool *is_loopback) {
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    if (address && size >= sizeof four && address->sa_family == AF_INET) {
        memcpy(&four, address, sizeof four);
        *is_loopback = ntohl(four.sin_addr.s_addr) >> 24 == 127;
        return ntohs(four.sin_port);
    }
    if (address && size >= sizeof six && address->sa_family == AF_INET6) {
        memcpy(&six, address, sizeof six);
        bool is_mapped = IN6_IS_ADDR_V4MAPPED(&six.sin6_addr);
        *is_loopback = is_mapped ? six.sin6_addr.s6_addr[12] == 127 : IN6_IS_ADDR_LOOPBACK(&six.sin6_addr);
        return ntohs(six.sin6_port);
    }
    return -1;
}

static bool is_stream(int descriptor) {
    int type;
    socklen_t size = sizeof type;
    return getsockopt(descriptor, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

/* glibc declares the addresses of these three as unions. The assembler names keep the definitions plain. */
EXPORT int hook_connect(int, const struct sockaddr *, socklen_t) __asm__("connect");
EXPORT int hook_getpeername(int, struct sockaddr *, socklen_t *) __asm__("getpeername");
EXPORT ssize_t hook_recvfrom(int, void *, size_t, int, struct sockaddr *, socklen_t *) __asm__("recvfrom");

int hook_connect(int descriptor, const struct sockaddr *address, socklen_t size) {
    bool is_loopback;
    long port = settings()->intercepts ? port_of(address, size, &is_loopback) : -1;
    if (port < 0 || (is_loopback && port == settings()->proxy_port)) return NEXT(connect)(descriptor, address, size);
    bool is_datagram = !is_stream(descriptor);
    if (is_datagram && port != 53) return NEXT(connect)(descriptor, address, size);

    struct message message = {1, {is_datagram ? 'D' : 'C'}};
    struct reply reply;
    add_bytes(&message, address, size);
    if (ask(&message, descriptor, &reply) < 0)
        reply.code = is_loopback && !settings()->is_only_seal ? GO_ON : ECONNREFUSED;
    if (reply.code == GO_ON) return NEXT(connect)(descriptor, address, size);
    if (reply.code == 0) return 0;
    errno = reply.code;
    return -1;
}

int hook_getpeername(int descriptor, struct sockaddr *address, socklen_t *size) {
    socklen_t room = size ? *size : 0;
    int failed = NEXT(getpeername)(descriptor, address, size);
    bool is_loopback;
    if (failed || !settings()->intercepts || !size || *size > room) return failed;
    if (port_of(address, *size, &is_loopback) != settings()->redirect_port || !is_loopback) return 0;

    struct message message = {1, "P"};
    struct reply reply;
    if (ask(&message, descriptor, &reply) >= (ssize_t)*size) memcpy(address, reply.bytes, *size);
    return 0;
}

/* Whether it is the address in intercept/names.py, which an IPv6 socket sees as its last four bytes. */
static bool is_name_server(const struct sockaddr *address, socklen_t size) {
    bool is_loopback;
    if (port_of(address, size, &is_loopback) < 0 || !is_loopback) return false;
    size_t at = address->sa_family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                              : offsetof(struct sockaddr_in6, sin6_addr) + 12;
    return memcmp((const char *)address + at, (unsigned char[]){127, 83, 82, 53}, 4) == 0;
}

/* A resolver drops an answer that does not come from the server that it asked. */
ssize_t hook_recvfrom(int descriptor, void *bytes, size_t most, int flags, struct sockaddr *address, socklen_t *size) {
    socklen_t room = address && size ? *size : 0;
    ssize_t got = NEXT(recvfrom)(descriptor, bytes, most, flags, address, size);
    if (got < 0 || !room || *size > room || !settings()->intercepts || !is_name_server(address, *size)) return got;

    struct message message = {1, "R"};
    struct reply reply;
    if (ask(&message, descriptor, &reply) >= (ssize_t)*size) memcpy(address, reply.bytes, *size);
    return got;
}

EXPORT int listen(int descriptor, int backlog) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    bool is_loopback;
    int failed = NEXT(listen)(descriptor, backlog);
    if (failed || !settings()->intercepts || getsockname(descriptor, (struct sockaddr *)&address, &size)) return failed;
    if (port_of((struct sockaddr *)&address, size, &is_loopback) < 0) return 0;

    struct message message = {1, "L"};
    add_bytes(&message, &address, size);
    tell(&message);
    return 0;
}

static bool is_name(const char *host) {
    return host && host[strspn(host, "0123456789.")] && !strchr(host, ':');
}

/* samerun's reply is GO_ON, or 0 with an address that stands for the name, or 0 with none if there is no such name. */
static int from_reply(struct reply *reply, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
    numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
    return reply->bytes[0] ? NEXT(getaddrinfo)(reply->bytes, service, &numeric, found) : EAI_NONAME;
}

EXPORT int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
    if (!settings()->intercepts || !is_name(host) || (hints && hints->ai_flags & (AI_NUMERICHOST | AI_PASSIVE)))
        return NEXT(getaddrinfo)(host, service, hints, found);

    struct message message = {1, "N"};
    struct reply reply;
    add_text(&message, host);
    if (ask(&message, -1, &reply) >= 0 && reply.code != GO_ON) return from_reply(&reply, service, hints, found);

    int failure = NEXT(getaddrinfo)(host, service, hints, found), before = errno;
    if (failure) {
        message.bytes[0] = 'M';
        if (ask(&message, -1, &reply) >= 0 && reply.code != GO_ON) return from_reply(&reply, service, hints, found);
        errno = before;
        return failure;
    }
    message.bytes[0] = 'F';
    for (struct addrinfo *one = *found; one; one = one->ai_next) add_bytes(&message, one->ai_addr, one->ai_addrlen);
    tell(&message);
    return 0;
}

/* Calls the preloaded library's hooks. The first argument names a part, and a failed check ends it with a message. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <mqueue.h>
#include <netdb.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define CHECK(fact) ((fact) ? (void)0 : (fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #fact, errno), _exit(1)))
#define WAIT 10000000 /* nanoseconds */
#define MANY 20000
#define STUBBED 42

static char *self;

const char *__asan_default_options(void) { return "verify_asan_link_order=0:detect_leaks=0"; }

static struct timespec soon(clockid_t clock) {
    struct timespec at;
    clock_gettime(clock, &at);
    at.tv_nsec += WAIT;
    return (struct timespec){at.tv_sec + at.tv_nsec / 1000000000, at.tv_nsec % 1000000000};
}

static int has_passed(clockid_t clock, struct timespec at) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec > at.tv_sec || (now.tv_sec == at.tv_sec && now.tv_nsec >= at.tv_nsec);
}

/* A deadline that is not moved back ends at once if the clock is behind, and never if it is ahead. */
#define WAITS(clock, fact) (at = soon(clock), CHECK(fact), CHECK(has_passed(clock, at)))

static pthread_mutex_t taken = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t written = PTHREAD_RWLOCK_INITIALIZER;
static mtx_t taken_c11;
static pthread_t first_thread;

static void *wait_in_each_way(void *unused) {
    const clockid_t wall = CLOCK_REALTIME;
    struct timespec at;
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_condattr_t monotonic;
    sem_t empty;
    cnd_t condition_c11;
    mtx_t own_c11;
    int word = 0;
    sem_init(&empty, 0, 0), cnd_init(&condition_c11), mtx_init(&own_c11, mtx_plain);
    pthread_mutex_lock(&own), mtx_lock(&own_c11);
    WAITS(wall, pthread_cond_timedwait(&condition, &own, &at) == ETIMEDOUT);
    WAITS(wall, pthread_mutex_timedlock(&taken, &at) == ETIMEDOUT);
    WAITS(wall, pthread_rwlock_timedrdlock(&written, &at) == ETIMEDOUT);
    WAITS(wall, pthread_rwlock_timedwrlock(&written, &at) == ETIMEDOUT);
    WAITS(wall, pthread_timedjoin_np(first_thread, NULL, &at) == ETIMEDOUT);
    WAITS(wall, sem_timedwait(&empty, &at) && errno == ETIMEDOUT);
    WAITS(wall, cnd_timedwait(&condition_c11, &own_c11, &at) == thrd_timedout);
    WAITS(wall, mtx_timedlock(&taken_c11, &at) == thrd_timedout);
    WAITS(wall, syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME, 0, &at, NULL, -1) &&
                    errno == ETIMEDOUT);
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_MONOTONIC; clock++) {
        WAITS(clock, pthread_cond_clockwait(&condition, &own, clock, &at) == ETIMEDOUT);
        WAITS(clock, pthread_mutex_clocklock(&taken, clock, &at) == ETIMEDOUT);
        WAITS(clock, pthread_rwlock_clockrdlock(&written, clock, &at) == ETIMEDOUT);
        WAITS(clock, pthread_rwlock_clockwrlock(&written, clock, &at) == ETIMEDOUT);
        WAITS(clock, pthread_clockjoin_np(first_thread, NULL, clock, &at) == ETIMEDOUT);
        WAITS(clock, sem_clockwait(&empty, clock, &at) && errno == ETIMEDOUT);
        WAITS(clock, clock_nanosleep(clock, TIMER_ABSTIME, &at, NULL) == 0);
        int descriptor = timerfd_create(clock, 0);
        long long ticks;
        WAITS(clock, timerfd_settime(descriptor, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = at}, NULL) == 0 &&
                         read(descriptor, &ticks, sizeof ticks) > 0);
        close(descriptor);
    }
    pthread_condattr_init(&monotonic), pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&condition, &monotonic);
    WAITS(CLOCK_MONOTONIC, pthread_cond_timedwait(&condition, &own, &at) == ETIMEDOUT);
    CHECK(clock_nanosleep(wall, TIMER_ABSTIME, &(struct timespec){500000001, 0}, NULL) == 0);

    timer_t timer;
    struct itimerspec left;
    CHECK(timer_create(wall, &(struct sigevent){.sigev_notify = SIGEV_NONE}, &timer) == 0);
    CHECK(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = {time(NULL) + 100, 0}}, NULL) == 0);
    CHECK(timer_gettime(timer, &left) == 0 && left.it_value.tv_sec > 50 && left.it_value.tv_sec <= 100);

    char name[40], byte = 0;
    sprintf(name, "/samerun-test-%d", gettid());
    mqd_t queue = mq_open(name, O_CREAT | O_RDWR, 0600, &(struct mq_attr){.mq_maxmsg = 1, .mq_msgsize = 1});
    if (queue == -1) return unused; /* some kernels have none */
    mq_unlink(name);
    WAITS(wall, mq_timedreceive(queue, &byte, 1, NULL, &at) < 0 && errno == ETIMEDOUT);
    mq_send(queue, &byte, 1, 0);
    WAITS(wall, mq_timedsend(queue, &byte, 1, 0, &at) < 0 && errno == ETIMEDOUT);
    return unused;
}

static void in_threads(void *(*work)(void *), void *argument) {
    pthread_t threads[4];
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 128 << 10);
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], &small, work, argument) == 0);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}

static void clocks(void) {
    struct timespec exact, c11, raw;
    struct timeval old;
    clock_gettime(CLOCK_REALTIME, &exact), timespec_get(&c11, TIME_UTC), gettimeofday(&old, NULL);
    syscall(SYS_clock_gettime, CLOCK_REALTIME, &raw);
    printf("%ld %ld %ld %ld %ld\n", exact.tv_sec, c11.tv_sec, old.tv_sec, raw.tv_sec, time(NULL));
    first_thread = pthread_self();
    mtx_init(&taken_c11, mtx_timed), mtx_lock(&taken_c11);
    pthread_mutex_lock(&taken), pthread_rwlock_wrlock(&written);
    in_threads(wait_in_each_way, NULL);
}

static int ending_of(pid_t pid) {
    int status;
    CHECK(waitpid(pid, &status, 0) == pid && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static int spawned(char **arguments, char **environment) {
    pid_t pid;
    CHECK(posix_spawn(&pid, self, NULL, NULL, arguments, environment) == 0);
    return ending_of(pid);
}

#define STARTS(way, call)                                                                                              \
    do {                                                                                                               \
        pid_t child = way();                                                                                           \
        if (!child) call, _exit(3);                                                                                    \
        CHECK(ending_of(child) == 0);                                                                                  \
    } while (0)

static void *start_in_threads(void *many) {
    char *arguments[] = {self, "child", NULL};
    STARTS(vfork, execve(self, arguments, many));
    STARTS(fork, execve(self, arguments, NULL));
    return NULL;
}

static void programs(void) {
    static char *many[MANY + 1], long_list[100000] = "LD_PRELOAD=";
    char *arguments[] = {self, "child", NULL}, *none[] = {NULL}, command[4200];
    pid_t pid;
    for (int index = 0; index < MANY; index++) many[index] = "A=b";
    memset(long_list + strlen(long_list), ':', 90000);
    clearenv();
    in_threads(start_in_threads, many);
    STARTS(vfork, execv(self, arguments));
    STARTS(vfork, execvp(self, arguments));
    STARTS(vfork, execvpe(self, arguments, none));
    STARTS(vfork, execl(self, self, "child", NULL));
    STARTS(vfork, execlp(self, self, "child", NULL));
    STARTS(vfork, execle(self, self, "child", NULL, none));
    STARTS(fork, fexecve(open(self, O_RDONLY), arguments, none));
    STARTS(fork, execve(self, none, none));
    CHECK(posix_spawnp(&pid, self, NULL, NULL, arguments, NULL) == 0 && ending_of(pid) == 0);
    CHECK(spawned(arguments, (char *[]){long_list, "", "=", NULL}) == 0);
    CHECK(execve("/no/such/file", arguments, many) == -1 && errno == ENOENT);
    CHECK(execve(long_list, arguments, none) == -1 && errno == ENAMETOOLONG);
    many[0] = self, many[1] = "child";
    CHECK(spawned(many, none) == 0);
    many[1] = "tool";
    CHECK(spawned(many, many + 2) == STUBBED);
    snprintf(command, sizeof command, "'%s' child", self);
    CHECK(system(command) == 0);
    clearenv();
    CHECK(pclose(popen(command, "r")) == 0);
}

/* Each line is a command's words, with commas between them. Prints whether it became the stub. */
static void globs(void) {
    for (char line[200]; fgets(line, sizeof line, stdin);) {
        char *words[200] = {0}, *rest = line;
        line[strcspn(line, "\n")] = '\0';
        for (int index = 0; rest; index++) words[index] = strsep(&rest, ",");
        pid_t pid;
        int failure = posix_spawn(&pid, "/no/such/file", NULL, NULL, words, NULL);
        printf("%d\n", !failure && ending_of(pid) == 0);
    }
}

static int connected(const char *host, int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(host)}};
    int descriptor = socket(AF_INET, SOCK_STREAM, 0);
    return connect(descriptor, &address, sizeof address) ? -1 : descriptor;
}

/* With samerun there, a recorded host answers. */
static void *fetch(void *unused) {
    const char request[] = "GET /a HTTP/1.1\r\nHost: tool.test\r\n\r\n";
    struct addrinfo *found;
    struct sockaddr_in peer;
    socklen_t size = sizeof peer, little = 3;
    char answer[13] = "";
    CHECK(getaddrinfo("tool.test", "80", &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) == 0);
    int descriptor = socket(found->ai_family, SOCK_STREAM, 0);
    CHECK(connect(descriptor, found->ai_addr, found->ai_addrlen) == 0);
    CHECK(getpeername(descriptor, &peer, &size) == 0 && ntohs(peer.sin_port) == 80);
    CHECK(getpeername(descriptor, &peer, &little) == 0);
    CHECK(write(descriptor, request, sizeof request - 1) > 0 && recv(descriptor, answer, 12, MSG_WAITALL) == 12);
    CHECK(strcmp(answer, "HTTP/1.1 200") == 0);
    freeaddrinfo(found);
    return unused;
}

/* The process's own server can be reached, with samerun there or not. */
static void *local(void *unused) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {inet_addr("127.0.0.1")}};
    socklen_t size = sizeof address;
    struct addrinfo *found;
    static char name[5000];
    int server = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(server, &address, size) == 0 && listen(server, 1) == 0 && getsockname(server, &address, &size) == 0);
    CHECK(connected("127.0.0.1", ntohs(address.sin_port)) >= 0 && accept(server, NULL, NULL) >= 0);
    CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), &address, 3) == -1 && errno == EINVAL);
    CHECK(connect(-1, &address, size) == -1 && errno == EBADF && listen(-1, 1) == -1);
    CHECK(getaddrinfo("localhost", NULL, NULL, &found) == 0);
    freeaddrinfo(found);
    memset(name, 'a', sizeof name - 1);
    if (getaddrinfo(name, NULL, NULL, &found) == 0) freeaddrinfo(found); /* too long for any server to be asked */
    return unused;
}

int main(int count, char **arguments) {
    static char output[5000] = "{";
    const char *part = count > 1 ? arguments[1] : "child";
    self = arguments[0];
    alarm(60);
    if (!strcmp(part, "child")) CHECK(getenv("RESTORED") && time(NULL) < 1000000000);
    if (!strcmp(part, "stub")) return getenv("SAMERUN_LIBRARY") || count != MANY + 4 ? 1 : STUBBED;
    if (!strcmp(part, "clocks")) clocks();
    if (!strcmp(part, "programs")) programs();
    if (!strcmp(part, "globs")) globs();
    if (!strcmp(part, "fetch")) in_threads(fetch, NULL);
    if (!strcmp(part, "fetch") || !strcmp(part, "local")) {
        in_threads(local, NULL);
        STARTS(fork, (local(NULL), write(1, output, sizeof output), _exit(0)));
        CHECK(writev(1, (struct iovec[]){{output, sizeof output}, {NULL, 0}}, 2) == sizeof output);
    }
    return 0;
}

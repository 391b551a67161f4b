/* Moves the wall clock by a fixed number of seconds, and moves each deadline on that clock back again. */
#include "library.h"

#include <linux/futex.h>
#include <mqueue.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

/* A condition variable does not say which clock it has. No machine has been up since 1985, so the value tells. */
#define EARLIEST_WALL_TIME 500000000
#define LATEST_WALL_TIME 100000000000 /* a later deadline means never, and moving it could overflow */

HIDES(clock_gettime)
HIDES(gettimeofday)
HIDES(syscall)

static bool is_wall_clock(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_REALTIME_ALARM ||
           clock == CLOCK_TAI;
}

EXPORT int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = NEXT(clock_gettime)(clock, now);
    if (!failed && is_wall_clock(clock)) now->tv_sec += settings()->clock_offset;
    return failed;
}

/* The headers promise that `now` is never NULL, which the system call allows. The assembler name drops that promise. */
EXPORT int hook_gettimeofday(struct timeval *, void *) __asm__("gettimeofday");

int hook_gettimeofday(struct timeval *now, void *zone) {
    int failed = NEXT(gettimeofday)(now, zone);
    if (!failed && now) now->tv_sec += settings()->clock_offset;
    return failed;
}

EXPORT time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (copy) *copy = now.tv_sec;
    return now.tv_sec;
}

EXPORT int timespec_get(struct timespec *now, int base) {
    return base == TIME_UTC && clock_gettime(CLOCK_REALTIME, now) == 0 ? base : 0;
}

static const struct timespec *as_real(const struct timespec *deadline, struct timespec *real) {
    if (!deadline || deadline->tv_sec < EARLIEST_WALL_TIME || deadline->tv_sec > LATEST_WALL_TIME) return deadline;
    time_t seconds = deadline->tv_sec - settings()->clock_offset;
    *real = (struct timespec){seconds > 0 ? seconds : 1, deadline->tv_nsec}; /* less is an error, or disarms a timer */
    return real;
}

/* A function whose last parameter is a deadline. It is declared here, since an older C library may lack it. */
#define UNPACK(...) __VA_ARGS__
#define WITH_DEADLINE(type, name, parameters, arguments)                                                               \
    EXPORT type name(UNPACK parameters, const struct timespec *deadline);                                              \
    HIDES(name)                                                                                                        \
    type name(UNPACK parameters, const struct timespec *deadline) {                                                    \
        struct timespec real;                                                                                          \
        return NEXT(name)(UNPACK arguments, as_real(deadline, &real));                                                 \
    }

WITH_DEADLINE(int, pthread_cond_timedwait, (pthread_cond_t *c, pthread_mutex_t *m), (c, m))
WITH_DEADLINE(int, pthread_cond_clockwait, (pthread_cond_t *c, pthread_mutex_t *m, clockid_t k), (c, m, k))
WITH_DEADLINE(int, pthread_mutex_timedlock, (pthread_mutex_t *m), (m))
WITH_DEADLINE(int, pthread_mutex_clocklock, (pthread_mutex_t *m, clockid_t k), (m, k))
WITH_DEADLINE(int, pthread_rwlock_timedrdlock, (pthread_rwlock_t *l), (l))
WITH_DEADLINE(int, pthread_rwlock_timedwrlock, (pthread_rwlock_t *l), (l))
WITH_DEADLINE(int, pthread_rwlock_clockrdlock, (pthread_rwlock_t *l, clockid_t k), (l, k))
WITH_DEADLINE(int, pthread_rwlock_clockwrlock, (pthread_rwlock_t *l, clockid_t k), (l, k))
WITH_DEADLINE(int, cnd_timedwait, (cnd_t *c, mtx_t *m), (c, m))
WITH_DEADLINE(int, mtx_timedlock, (mtx_t *m), (m))
WITH_DEADLINE(int, pthread_clockjoin_np, (pthread_t t, void **result, clockid_t k), (t, result, k))
WITH_DEADLINE(int, pthread_timedjoin_np, (pthread_t t, void **result), (t, result))
WITH_DEADLINE(int, sem_timedwait, (sem_t *s), (s))
WITH_DEADLINE(int, sem_clockwait, (sem_t *s, clockid_t k), (s, k))
WITH_DEADLINE(int, mq_timedsend, (mqd_t q, const char *bytes, size_t size, unsigned rank), (q, bytes, size, rank))
WITH_DEADLINE(ssize_t, mq_timedreceive, (mqd_t q, char *bytes, size_t size, unsigned *rank), (q, bytes, size, rank))

HIDES(clock_nanosleep)
HIDES(timerfd_settime)
HIDES(timer_settime)

EXPORT int clock_nanosleep(clockid_t clock, int flags, const struct timespec *until, struct timespec *left) {
    struct timespec real;
    if (flags & TIMER_ABSTIME && is_wall_clock(clock)) until = as_real(until, &real);
    return NEXT(clock_nanosleep)(clock, flags, until, left);
}

static const struct itimerspec *as_real_timer(const struct itimerspec *timer, struct itimerspec *real) {
    if (!timer) return NULL;
    *real = *timer;
    as_real(&timer->it_value, &real->it_value);
    return real;
}

EXPORT int timer_settime(timer_t timer, int flags, const struct itimerspec *new, struct itimerspec *old) {
    struct itimerspec real;
    return NEXT(timer_settime)(timer, flags, flags & TIMER_ABSTIME ? as_real_timer(new, &real) : new, old);
}

EXPORT int timerfd_settime(int timer, int flags, const struct itimerspec *new, struct itimerspec *old) {
    struct itimerspec real;
    return NEXT(timerfd_settime)(timer, flags, flags & TFD_TIMER_ABSTIME ? as_real_timer(new, &real) : new, old);
}

/* Abseil, and so gRPC, and libstdc++ wait on a futex themselves. Six arguments are read, as the C library's does. */
EXPORT __attribute__((no_sanitize("address"))) long syscall(long number, ...) {
    long given[6];
    struct timespec real;
    va_list rest;
    va_start(rest, number);
    for (int index = 0; index < 6; index++) given[index] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_futex && (int)(given[1] & ~FUTEX_PRIVATE_FLAG) == (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME))
        given[3] = (long)as_real((const struct timespec *)given[3], &real);
    long result = NEXT(syscall)(number, given[0], given[1], given[2], given[3], given[4], given[5]);
    if (number == SYS_clock_gettime && result == 0 && is_wall_clock((clockid_t)given[0]))
        ((struct timespec *)given[1])->tv_sec += settings()->clock_offset;
    return result;
}

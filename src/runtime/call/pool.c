#include "call/pool.h"

#include <fenv.h>
#include <stdatomic.h>

#include "platform/platform.h"

/* An op's loops follow each other within microseconds, and waking a thread takes dozens. */
enum { SPIN_NANOSECONDS = 100000, IDLE_NANOSECONDS = 5000000 };

struct job {
    struct job *next;
    void (*work)(void *context, int worker);
    void *context;
    fenv_t rounding; /* Helpers must round and flush as the caller does, to give the same bits. */
    int wanted, joined;
    atomic_int running;
    atomic_bool closed;
};

/* Written under the platform's lock, but for a job's `running` when a helper leaves. */
static struct {
    struct job *open_jobs;
    atomic_int forks;
    int threads, sleepers;
    _Alignas(64) atomic_int free_places; /* Idle threads spin on it, so it has its own line. */
} pool;

static void forget_threads(void)
{
    pool.open_jobs = NULL;
    pool.free_places = 0;
    pool.threads = pool.sleepers = 0;
    pool.forks++;
}

/* At load, so that no fork can come between the first use of the lock and this. */
__attribute__((constructor)) static void watch_forks(void)
{
    platform_after_fork(forget_threads);
}

static void spin_while(const atomic_int *counter, bool is_zero)
{
    int64_t deadline = platform_nanoseconds() + SPIN_NANOSECONDS;
    while ((*counter == 0) == is_zero && platform_nanoseconds() < deadline)
        platform_yield();
}

/* With the lock held. */
static void unlink_job(struct job *job)
{
    for (struct job **link = &pool.open_jobs; *link; link = &(*link)->next)
        if (*link == job) {
            *link = job->next;
            pool.free_places -= job->wanted - job->joined;
            break;
        }
    job->closed = true;
}

/* No helper joins after this. One worker is done only when nothing is left to share. */
static void close_job(struct job *job)
{
    if (job->closed)
        return;
    platform_lock();
    unlink_job(job);
    platform_unlock();
}

/* Releases the lock. Each thread that joins wakes two more, so the pool starts in logarithmic time,
 * and no further than a short job lasts. */
static void unlock_and_wake(void)
{
    int wanted = pool.free_places < pool.sleepers ? pool.free_places : pool.sleepers;
    platform_unlock();
    for (int i = 0; i < wanted && i < 2; i++)
        platform_wake_one(JOB_POSTED);
}

static void serve(void)
{
    for (;;) {
        spin_while(&pool.free_places, true);
        platform_lock();
        pool.sleepers++;
        while (!pool.open_jobs)
            platform_wait(JOB_POSTED);
        pool.sleepers--;
        struct job *job = pool.open_jobs;
        int worker = ++job->joined;
        job->running++;
        pool.free_places--;
        if (worker == job->wanted)
            unlink_job(job);
        unlock_and_wake();

        fesetenv(&job->rounding);
        job->work(job->context, worker);

        close_job(job);
        if (--job->running == 0) { /* The job may be gone from here on. */
            platform_lock();
            platform_wake_all(JOB_FINISHED);
            platform_unlock();
        }
    }
}

static void post(struct job *job)
{
    platform_lock();
    while (pool.threads < job->wanted && platform_start_thread(serve))
        pool.threads++;
    job->next = pool.open_jobs;
    pool.open_jobs = job;
    pool.free_places += job->wanted;
    unlock_and_wake();
}

bool pool_run(int helpers, void (*work)(void *context, int worker), void (*idle)(void *context),
              void *context)
{
    struct job job = {.work = work, .context = context, .wanted = helpers};
    fegetenv(&job.rounding);
    int forks = pool.forks;
    post(&job);
    work(context, 0);

    close_job(&job);
    spin_while(&job.running, false);
    while (job.running && forks == pool.forks) {
        platform_lock();
        if (job.running)
            platform_wait_for(JOB_FINISHED, IDLE_NANOSECONDS);
        platform_unlock();
        idle(context);
    }
    return !job.running;
}

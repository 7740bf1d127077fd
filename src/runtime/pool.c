#include "pool.h"

#include <fenv.h>
#include <stdatomic.h>

#include "platform.h"

/* An op's loops follow each other within microseconds, and waking a thread takes dozens. */
enum { SPIN_NANOSECONDS = 100000, IDLE_NANOSECONDS = 5000000 };

struct job {
    struct job *next;
    void (*work)(void *context, int worker);
    void *context;
    fenv_t rounding; /* Helpers must round and flush as the caller does, to give the same bits. */
    int wanted, joined;
    atomic_int running;
};

static struct {
    platform_lock lock;
    platform_signal posted, finished;
    struct job *open_jobs;
    atomic_int free_places;
    atomic_int forks;
    int threads;
} pool = {
    .lock = PLATFORM_LOCK_INIT, .posted = PLATFORM_SIGNAL_INIT, .finished = PLATFORM_SIGNAL_INIT};

static void before_fork(void)
{
    platform_acquire(&pool.lock);
}

static void after_fork_in_parent(void)
{
    platform_release(&pool.lock);
}

static void after_fork_in_child(void)
{
    pool.posted = (platform_signal)PLATFORM_SIGNAL_INIT;
    pool.finished = (platform_signal)PLATFORM_SIGNAL_INIT;
    pool.open_jobs = NULL;
    pool.free_places = 0;
    pool.threads = 0;
    pool.forks++;
    platform_release(&pool.lock);
}

static void watch_forks(void)
{
    platform_on_fork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void spin_while(const atomic_int *counter, bool is_zero)
{
    int64_t deadline = platform_nanoseconds() + SPIN_NANOSECONDS;
    while ((*counter == 0) == is_zero && platform_nanoseconds() < deadline)
        platform_yield();
}

/* With the lock held. */
static void close_job(struct job *job)
{
    for (struct job **link = &pool.open_jobs; *link; link = &(*link)->next)
        if (*link == job) {
            *link = job->next;
            pool.free_places -= job->wanted - job->joined;
            return;
        }
}

static void *serve(void *unused)
{
    for (;;) {
        spin_while(&pool.free_places, true);
        platform_acquire(&pool.lock);
        while (!pool.open_jobs)
            platform_wait(&pool.posted, &pool.lock);
        struct job *job = pool.open_jobs;
        int worker = ++job->joined;
        job->running++;
        pool.free_places--;
        if (worker == job->wanted)
            close_job(job);
        platform_release(&pool.lock);

        fesetenv(&job->rounding);
        job->work(job->context, worker);

        platform_acquire(&pool.lock);
        close_job(job); /* One worker is done only when nothing is left to share. */
        if (--job->running == 0)
            platform_wake_all(&pool.finished);
        platform_release(&pool.lock);
    }
    return unused;
}

static void post(struct job *job)
{
    static platform_once once = PLATFORM_ONCE_INIT;
    platform_run_once(&once, watch_forks);
    platform_acquire(&pool.lock);
    while (pool.threads < job->wanted && platform_start_thread(serve))
        pool.threads++;
    job->next = pool.open_jobs;
    pool.open_jobs = job;
    pool.free_places += job->wanted;
    platform_release(&pool.lock);
    for (int i = 0; i < job->wanted; i++)
        platform_wake_one(&pool.posted);
}

bool pool_run(int helpers, void (*work)(void *context, int worker), void (*idle)(void *context),
              void *context)
{
    struct job job = {.work = work, .context = context, .wanted = helpers};
    fegetenv(&job.rounding);
    int forks = pool.forks;
    post(&job);
    work(context, 0);

    platform_acquire(&pool.lock);
    close_job(&job);
    platform_release(&pool.lock);
    spin_while(&job.running, false);
    while (job.running && forks == pool.forks) {
        platform_acquire(&pool.lock);
        if (job.running)
            platform_wait_for(&pool.finished, &pool.lock, IDLE_NANOSECONDS);
        platform_release(&pool.lock);
        idle(context);
    }
    return !job.running;
}

/* The thread pool. It starts on first need, restarts after a fork and serves several callers. */
#ifndef POOL_H
#define POOL_H

#include <stdbool.h>

/* Runs work(context, 0) here, and work(context, 1 .. helpers) on as many of the pool's threads as
 * come free before that returns: `work` must share out the job itself. While it waits for those
 * that joined, it calls idle(context) every few milliseconds.
 *
 * False only in a child that was forked meanwhile from this thread: the helpers' share is lost. */
bool pool_run(int helpers, void (*work)(void *context, int worker), void (*idle)(void *context),
              void *context);

#endif

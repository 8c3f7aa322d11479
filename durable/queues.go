package durable

import (
	"context"
	"sync"
	"time"

	"github.com/riverqueue/river"
)

// River polls each queue separately. So a task's queue is in the client only
// while the task has jobs, and one query polls for all the others.

// maxIdlePolls is the number of polls without a job after which a queue is removed.
const maxIdlePolls = 20

// A taskRuntime is a task during one Run.
type taskRuntime struct {
	*task
	config  river.QueueConfig
	isAdded bool // to the client; used only by updateQueues

	mu               sync.Mutex
	runningCount     int
	idlePolls        int
	isRemoving       bool
	hasAvailableJobs bool // at the latest poll
}

// beginJob refuses a job while the queue is being removed, since River waits for
// it, and meanwhile adds no other queue.
func (t *taskRuntime) beginJob() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.isRemoving {
		return false
	}
	t.runningCount++
	return true
}

func (t *taskRuntime) endJob() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runningCount--
	t.idlePolls = 0
}

// isContended reports whether other jobs need the worker slot of a job that
// waited in the queue for queueTime.
func (t *taskRuntime) isContended(queueTime time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.hasAvailableJobs && (2*t.runningCount > t.config.MaxWorkers || queueTime > 2*pollInterval)
}

// recordPoll returns what to do with the queue. One that has available jobs but
// fetches none is removed and added again, which restarts a producer that failed.
func (t *taskRuntime) recordPoll(hasAvailableJobs bool) (shouldRemove, shouldAdd bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.hasAvailableJobs = hasAvailableJobs
	if t.runningCount == 0 {
		t.idlePolls++
	}
	t.isRemoving = t.isAdded && t.runningCount == 0 && t.idlePolls > maxIdlePolls
	return t.isRemoving, (t.isRemoving || !t.isAdded) && hasAvailableJobs
}

func (t *taskRuntime) addQueue(queues *river.QueueBundle, name string) error {
	t.mu.Lock()
	t.isRemoving, t.idlePolls = false, 0
	t.mu.Unlock()
	t.isAdded = true // also if Add fails: River keeps the stopped producer until Remove
	return queues.Add(name, t.config)
}

func (w *worker) updateQueues(ctx context.Context, queues *river.QueueBundle) error {
	activeTasks, err := querySet[string](ctx, w.db.workerPool, w.db.expandSQL(selectActiveTasksSQL))
	if err != nil {
		return err
	}
	for name, t := range w.tasks {
		shouldRemove, shouldAdd := t.recordPoll(activeTasks[name])
		if shouldRemove {
			if err := queues.Remove(ctx, name); err != nil {
				return err
			}
			t.isAdded = false
		}
		if shouldAdd {
			if err := t.addQueue(queues, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// registerQueues does for every task what River does for a queue in the client.
// The row lets River's UI pause the task, and expires after a day without an update.
func (w *worker) registerQueues(ctx context.Context) error {
	_, err := w.db.execSQL(ctx, w.db.workerPool, registerQueuesSQL, w.taskNamesJSON)
	return err
}

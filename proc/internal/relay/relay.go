// Package relay catches the signals that a wrapper forwards, and reports whether
// its program has received them already.
package relay

import (
	"os"
	"os/signal"
	"time"
)

// A Relay queues the signals that this process receives. A nil Relay catches none.
type Relay struct {
	signals       chan os.Signal
	notifications chan os.Signal
	caught        []os.Signal // those that go to signals
	adopt         bool
	sentinel      sentinelProcess
}

// queueLength is the capacity of each channel of signals.
const queueLength = 16

// Signals yields each termination request.
func (r *Relay) Signals() <-chan os.Signal {
	if r == nil {
		return nil
	}
	return r.signals
}

// Notifications yields each signal that is meant only for the running program,
// such as USR1. Those that arrive between attempts are dropped.
func (r *Relay) Notifications() <-chan os.Signal {
	if r == nil {
		return nil
	}
	return r.notifications
}

// Pending returns a termination request that has reached this process, if there
// is one, even if the runtime has yet to put it on the channel.
func (r *Relay) Pending() (os.Signal, bool) {
	if r == nil {
		return nil, false
	}
	r.flushSignals()
	select {
	case sig := <-r.signals:
		return sig, true
	default:
		return nil, false
	}
}

func (r *Relay) flushSignals() {
	if len(r.caught) > 0 {
		// Stop returns only when the runtime has delivered all that it has queued.
		barrier := make(chan os.Signal, 1)
		signal.Notify(barrier, r.caught[0])
		signal.Stop(barrier)
	}
}

// duplicateWindow is how long a sender may take to signal several processes. GNU
// timeout signals its child and then its group, and systemd each process in turn.
const duplicateWindow = 20 * time.Millisecond

// Settle waits for the sender of sig to finish, and discards duplicates of sig.
func (r *Relay) Settle(sig os.Signal) {
	time.Sleep(duplicateWindow)
	for _, queue := range []chan os.Signal{r.signals, r.notifications} {
		for range len(queue) {
			if other := <-queue; other != sig {
				select {
				case queue <- other:
				default: // the queue is full
				}
			}
		}
	}
}

// WaitForSignal waits for duplicateWindow, and reports whether a termination
// request is queued.
func (r *Relay) WaitForSignal() bool {
	if r == nil {
		return false
	}
	time.Sleep(duplicateWindow)
	return len(r.signals) > 0
}

package statem

import (
	"errors"

	"github.com/bide/bide"
)

var errShortLivedSuccess = errors.New("the previous success lasted less than Wait.ResumeWithin")

// A waitSuccess is what [Wait.ResumeWithin] records. There is one for each
// success state, so that a wait for a login does not replace that of the dial.
type waitSuccess[S comparable] struct {
	state       S
	progress    bide.Progress
	waitStart   instant
	succeededAt instant
	expiresAt   instant
	next        *waitSuccess[S]
}

// recordSuccess records that the running wait has succeeded now.
func (m *Machine[S, D, E]) recordSuccess(now instant) {
	w := m.wait
	m.successes = &waitSuccess[S]{w.successState, w.progress, w.start, now, now.add(w.config.ResumeWithin), m.successes}
}

// resumeProgress gives the new wait the progress of a short-lived success, if
// there was one, and deletes the records that have expired.
func (m *Machine[S, D, E]) resumeProgress(now instant) (resumed bool) {
	w := m.wait
	for link := &m.successes; *link != nil; {
		success := *link
		isSameState := success.state == w.successState
		if isSameState && now.sub(success.succeededAt) < w.config.ResumeWithin {
			w.progress, w.start, resumed = success.progress, success.waitStart, true
		}
		if isSameState || success.expiresAt <= now {
			*link = success.next
		} else {
			link = &success.next
		}
	}
	return resumed
}

// Package statem runs state machines that can retry with backoff while they go
// on answering. Their semantics are those of Erlang/OTP's gen_statem.
//
// A machine has a state, some data and a handler, which a [Spec] gives. It
// handles one event at a time, so the data needs no lock. The handler gets a
// [Turn], acts through it, and returns what comes [Next]: to keep the state, to
// go to another, to wait or to stop.
//
// # Events
//
// [Machine.Cast] sends an event and returns at once. [Call] sends one that
// embeds a [Request], and waits for its typed answer. A handler that cannot
// deal with an event yet postpones it until the state changes
// ([Next.Postpone]). It can also insert events ([Turn.Insert]) and set
// timeouts, which deliver one later ([Entry.SetStateTimeout]).
//
// The machine takes inserted events first, then postponed ones that a state
// change has released, then timeouts of length zero, and then its mailbox, in
// order of arrival. Other timeouts join the mailbox when they expire. One that
// is cancelled or replaced is never delivered, even if it has expired.
//
// # Waiting
//
// A [Wait] is a retry loop that a handler starts by returning it. Between its
// attempts the handler keeps getting events, and during them too if they are a
// background [Task]. It ends in a state for success or one for failure.
//
// # State tasks
//
// [Entry.StartStateTask] starts a goroutine, such as a connection's reader, whose
// context and undelivered events end with the state.
//
// # Stopping and restarting
//
// A machine stops when a handler says so or panics, or at [Machine.Stop] or
// [Machine.StopNow]. Then [Spec.Terminate] sees what was left unhandled, and
// every open call fails. One started by [Spec.StartSupervised] restarts with
// backoff after a failure. [Machine.GetStatus] shows what a machine is retrying.
//
// # Testing
//
// There is no clock to replace. A machine started in a [testing/synctest]
// bubble runs in virtual time.
package statem

// Package probe waits until services are ready, or gone.
//
//	err := probe.Wait(ctx, bide.Policy{}, probe.TCP("cache:6379"), db.PingContext)
//
// A [Check] tests a target once; any func(context.Context) error is one, such
// as the Once method of a proc.Cmd. [TCP], [Unix], [HTTP], [File] and [DNS]
// create the usual ones. [Gone] inverts a check, and [RequireStable] requires
// consecutive successes. [Wait] and [WaitAny] run the checks concurrently, each
// in its own retry loop. A probe is one attempt of such a loop.
package probe

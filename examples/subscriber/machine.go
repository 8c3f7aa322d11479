package main

import (
	"context"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/statem"
)

const (
	connecting, subscribed = "connecting", "subscribed"
	pingInterval           = 5 * time.Second
)

type config struct {
	url, channel  string
	handleMessage func(payload string)
}

// A subscriber is the machine's data. Its events are a redis.Message, the error
// that ended the connection, and pingDue.
type subscriber struct {
	config
	conn redis.PubSubConn
}

type (
	pingDue struct{}
	turn    = statem.Turn[string, subscriber, any]
	machine = statem.Machine[string, subscriber, any]
)

// schedule gives the pauses before both reconnections and restarts.
var schedule = backoff.Exponential(100*time.Millisecond, 2).Cap(10 * time.Second).Random(backoff.RandomEqual)

func startSubscriber(ctx context.Context, c config) (*machine, error) {
	restarts := bide.Policy{Backoff: schedule.MaxAttempts(backoff.Unlimited)}
	return spec.StartSupervised(ctx, restarts, func() (string, subscriber) {
		return connecting, subscriber{config: c}
	})
}

var spec = statem.Spec[string, subscriber, any]{
	Init: func(t *turn) statem.Next[string] { return t.Wait(&resubscribe) },
	Enter: func(t *statem.Entry[string, subscriber, any], _ string) statem.Stay {
		if conn := t.Data.conn; t.State() == subscribed {
			t.SetStateTimeout(pingInterval, pingDue{})
			t.StartStateTask(func(_ context.Context, cast func(any) error) {
				for {
					event := conn.Receive()
					if _, isError := event.(error); cast(event) != nil || isError {
						return
					}
				}
			})
		}
		return t.Keep()
	},
	Handle: func(t *turn, event any) statem.Next[string] {
		switch e := event.(type) {
		case redis.Message:
			t.Data.handleMessage(string(e.Data))
		case pingDue:
			_ = t.Data.conn.Ping("") // a failure closes the connection, which the reader reports
			t.SetStateTimeout(pingInterval, pingDue{})
		case error:
			return t.Wait(&resubscribe)
		}
		return t.Keep()
	},
	Trace:      statem.LogSteps[string, subscriber, any](nil),
	MaxMailbox: 1000, // then the reader blocks
}

var resubscribe = statem.Wait[string, subscriber]{
	Background: statem.Task[subscriber, config, redis.PubSubConn]{
		Copy:    func(s *subscriber) config { return s.config },
		Run:     subscribe,
		Timeout: 5 * time.Second,
		Finish:  func(s *subscriber, conn redis.PubSubConn, err error) error { s.conn = conn; return err },
	},
	Backoff:      schedule,
	ResumeWithin: 10 * time.Second,
	During:       new(connecting),
	Success:      new(subscribed),
}

// subscribe returns a connection that is closed when ctx ends.
func subscribe(ctx context.Context, c config) (redis.PubSubConn, error) {
	conn, err := redis.DialURLContext(ctx, c.url, redis.DialReadTimeout(3*pingInterval), redis.DialWriteTimeout(time.Second))
	if err != nil {
		return redis.PubSubConn{}, err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = conn.Do("SUBSCRIBE", c.channel)
	return redis.PubSubConn{Conn: conn}, err
}

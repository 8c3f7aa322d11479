// Command reconnect is a TCP client that outlives a restart of its server. It
// holds requests until it is connected. The state machine is in machine.go.
package main

import (
	"context"
	"fmt"
	"log"
	"net"

	"github.com/bide/bide"
	"github.com/bide/bide/statem"
)

func main() {
	ctx := context.Background()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address, stopServer := listener.Addr().String(), startServer(listener)
	dial := func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "tcp", address) }
	m := must(spec.StartSupervised(ctx, bide.Policy{}, func() (string, client) { return dialing, client{dial: dial} }))
	fmt.Println("reply:", must(statem.Call(ctx, m, &request{line: "hello"})))

	stopServer()
	status := must(bide.PollUntil(ctx, bide.Policy{}, func(context.Context) (statem.Status[string], bool, error) {
		status := m.GetStatus()
		return status, status.LastErr != nil, nil
	}))
	fmt.Println("without a server:", status.State)

	defer startServer(must(net.Listen("tcp", address)))()
	fmt.Println("reply:", must(statem.Call(ctx, m, &request{line: "still there?"})))
	fmt.Println("stopped:", m.Stop(ctx))
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

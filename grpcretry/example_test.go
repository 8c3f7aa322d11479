package grpcretry_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/bide/bide"
	"github.com/bide/bide/grpcretry"
)

func ExampleNewUnaryInterceptor() {
	ctx := context.Background()
	target, stop := startHealthServer()
	defer stop()

	policy := bide.Policy{Timeout: 2 * time.Second, TotalTimeout: 30 * time.Second}
	conn, err := grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithUnaryInterceptor(grpcretry.NewUnaryInterceptor(policy)))
	if err != nil {
		log.Print(err)
		return
	}
	defer conn.Close()
	client := healthpb.NewHealthClient(conn)

	reply, err := client.Check(ctx, &healthpb.HealthCheckRequest{}, grpcretry.MarkIdempotent())
	fmt.Println(reply.GetStatus(), err)

	_, err = client.Check(ctx, &healthpb.HealthCheckRequest{Service: "billing"})
	fmt.Println(status.Code(err), status.Convert(err).Message())
	// Output:
	// SERVING <nil>
	// NotFound unknown service
}

func startHealthServer() (target string, stop func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, health.NewServer())
	go server.Serve(listener) //nolint:errcheck // it returns when the server stops
	return listener.Addr().String(), server.Stop
}

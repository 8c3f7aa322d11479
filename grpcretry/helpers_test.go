package grpcretry_test

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/grpcretry"
)

const (
	createMethod = "/test.Store/Create" // no idempotency_level
	putMethod    = "/test.Store/Put"    // IDEMPOTENT
	getMethod    = "/test.Store/Get"    // NO_SIDE_EFFECTS
)

var (
	errUnavailable = status.Error(codes.Unavailable, "overloaded")
	threeAttempts  = bide.Policy{Backoff: backoff.Constant(time.Second).MaxAttempts(3)}
)

func TestMain(m *testing.M) {
	registerDescriptors()
	goleak.VerifyTestMain(m)
}

// registerDescriptors registers test.Store as generated code would.
func registerDescriptors() {
	newMethod := func(name string, level descriptorpb.MethodOptions_IdempotencyLevel) *descriptorpb.MethodDescriptorProto {
		messageType := new(".google.protobuf.StringValue")
		return &descriptorpb.MethodDescriptorProto{Name: &name, InputType: messageType, OutputType: messageType,
			Options: &descriptorpb.MethodOptions{IdempotencyLevel: &level}}
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("store.proto"), Package: new("test"), Dependency: []string{"google/protobuf/wrappers.proto"},
		Service: []*descriptorpb.ServiceDescriptorProto{{Name: new("Store"), Method: []*descriptorpb.MethodDescriptorProto{
			newMethod("Create", descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN),
			newMethod("Put", descriptorpb.MethodOptions_IDEMPOTENT),
			newMethod("Get", descriptorpb.MethodOptions_NO_SIDE_EFFECTS),
		}}},
	}, protoregistry.GlobalFiles)
	if err == nil {
		err = protoregistry.GlobalFiles.RegisterFile(file)
	}
	if err != nil {
		panic(err)
	}
}

// A service serves every method. It echoes the request unless handle fails.
type service struct {
	handle       func(ctx context.Context, requestNumber int) error
	requestCount atomic.Int64
}

// newFailingService returns a service that answers every request with err.
func newFailingService(err error) *service {
	return &service{handle: func(context.Context, int) error { return err }}
}

// startServer serves s on listener until the test ends.
func (s *service) startServer(t *testing.T, listener net.Listener) *grpc.Server {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		var request wrapperspb.StringValue
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		if err := s.handle(stream.Context(), int(s.requestCount.Add(1))); err != nil {
			return err
		}
		return stream.SendMsg(&request)
	}))
	go server.Serve(listener) //nolint:errcheck // it returns when the server stops
	t.Cleanup(server.Stop)
	return server
}

// connectInMemory starts s and returns a client that works under synctest.
func (s *service) connectInMemory(t *testing.T, interceptor grpc.UnaryClientInterceptor, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	listener := bufconn.Listen(1 << 16)
	s.startServer(t, listener)
	return newClient(t, "memory", interceptor, append(options,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))...)
}

func (s *service) checkRequestCount(t *testing.T, expected int) {
	t.Helper()
	if actual := int(s.requestCount.Load()); actual != expected {
		t.Errorf("the server received %d requests, expected %d", actual, expected)
	}
}

func newClient(t *testing.T, address string, interceptor grpc.UnaryClientInterceptor, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+address, append(options,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(interceptor), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: 10 * time.Millisecond, Multiplier: 1, MaxDelay: 10 * time.Millisecond},
			MinConnectTimeout: time.Minute,
		}))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// connectWithPolicy is connectInMemory with an interceptor that has no options.
func (s *service) connectWithPolicy(t *testing.T, p bide.Policy) *grpc.ClientConn {
	t.Helper()
	return s.connectInMemory(t, grpcretry.NewUnaryInterceptor(p))
}

// invokeMethod makes one call, and checks the echo if it succeeds.
func invokeMethod(ctx context.Context, conn *grpc.ClientConn, method string, opts ...grpc.CallOption) error {
	var reply wrapperspb.StringValue
	err := conn.Invoke(ctx, method, wrapperspb.String("payload"), &reply, opts...)
	if err == nil && reply.GetValue() != "payload" {
		return status.Errorf(codes.DataLoss, "reply is %q, expected the request", reply.GetValue())
	}
	return err
}

func checkCode(t *testing.T, err error, expected codes.Code) {
	t.Helper()
	if actual := status.Code(err); actual != expected {
		t.Errorf("code is %v, expected %v: %v", actual, expected, err)
	}
}

func blockUntilDone(ctx context.Context, _ int) error {
	<-ctx.Done()
	return status.FromContextError(ctx.Err()).Err()
}

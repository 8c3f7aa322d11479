package grpcretry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/bide/bide"
)

// An Option configures [NewUnaryInterceptor].
type Option func(*config) error

// WithIdempotentMethods declares that every call of these methods is safe to
// apply twice. A name has the form "/package.Service/Method", as in the
// generated constants that end in _FullMethodName.
func WithIdempotentMethods(methods ...string) Option {
	return func(cfg *config) error {
		for _, method := range methods {
			service, name, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(method), "/"), "/")
			if !protoreflect.FullName(service).IsValid() || !protoreflect.Name(name).IsValid() {
				return fmt.Errorf(`WithIdempotentMethods: invalid name %q, expected "/package.Service/Method"`, method)
			}
			cfg.idempotentMethods = append(cfg.idempotentMethods, service+"/"+name)
		}
		return nil
	}
}

// WithRetryCodes retries these codes as well as Unavailable and
// ResourceExhausted, for calls that are idempotent or were never sent.
func WithRetryCodes(retryCodes ...codes.Code) Option {
	return func(cfg *config) error {
		cfg.retryCodes = append(cfg.retryCodes, retryCodes...)
		return nil
	}
}

// MarkIdempotent returns a call option that declares the call safe to apply twice.
func MarkIdempotent() grpc.CallOption { return idempotentOption{} }

type idempotentOption struct{ grpc.EmptyCallOption }

// A config is the immutable state of one interceptor.
type config struct {
	policy            bide.Policy
	idempotentMethods []string // without the leading slash
	retryCodes        []codes.Code
}

func newConfig(p bide.Policy, options []Option) (*config, error) {
	cfg := &config{policy: p, retryCodes: []codes.Code{codes.Unavailable, codes.ResourceExhausted}}
	err := p.Err()
	if p.Abandon {
		err = errors.New("Policy.Abandon is not supported: gRPC already returns when its context ends")
	}
	for _, option := range options {
		err = errors.Join(err, option(cfg))
	}
	if err != nil {
		return nil, fmt.Errorf("grpcretry: %w", err)
	}
	return cfg, nil
}

// isIdempotent reports whether a call option, an Option or the method's
// idempotency_level declares a call idempotent.
func (cfg *config) isIdempotent(method string, opts []grpc.CallOption) bool {
	method = strings.TrimPrefix(method, "/")
	if slices.Contains(opts, MarkIdempotent()) || slices.Contains(cfg.idempotentMethods, method) {
		return true
	}
	// A method without a registered descriptor has no level.
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.Replace(method, "/", ".", 1)))
	if descriptor == nil {
		return false
	}
	methodOptions, _ := descriptor.Options().(*descriptorpb.MethodOptions)
	return methodOptions.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN
}

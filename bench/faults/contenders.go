package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivethrottler"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/go-resty/resty/v2"
	"github.com/hashicorp/go-retryablehttp"

	"github.com/bide/bide"
	"github.com/bide/bide/backoff"
	"github.com/bide/bide/bench/measure"
	"github.com/bide/bide/httpretry"
)

// A client makes one call, and returns the body of a 200 response or an error.
type client func(*http.Request) ([]byte, error)

// A library is a retry library, and the features that can be added to its tuned settings.
type library struct {
	name      string
	features  []feature
	newClient func(base http.RoundTripper, s settings) client
}

type feature string

const (
	noFeature                 feature = ""
	withThrottle              feature = "Throttle"
	withOverloadThrottle      feature = "Throttle on overload"
	withBudget                feature = "budget"
	withHedge                 feature = "hedge"
	withLinearJitter          feature = "linear jitter"
	withoutJitter             feature = "no jitter"
	withBreaker               feature = "circuit breaker"
	withAdaptiveLimit         feature = "adaptive throttling"
	withOverloadAdaptiveLimit feature = "adaptive throttling on overload"
)

var libraries = []library{
	{measure.Bide, []feature{noFeature, withThrottle, withOverloadThrottle, withBudget, withHedge}, newBideClient},
	{"go-retryablehttp", []feature{noFeature, withLinearJitter}, newRetryableHTTPClient},
	{"failsafehttp", []feature{noFeature, withoutJitter, withBreaker, withAdaptiveLimit, withBudget, withHedge}, newFailsafeClient},
	{"resty", []feature{noFeature}, newRestyClient},
	{"AWS SDK", []feature{noFeature, withAdaptiveLimit, withOverloadAdaptiveLimit, withBudget}, newAWSClient},
}

// settings configure a library. The zero value stands for its defaults.
type settings struct {
	firstPause     time.Duration
	attemptTimeout time.Duration
	feature        feature
}

const (
	shortFirstPause = 100 * time.Millisecond
	longFirstPause  = time.Second
	maxPause        = 10 * time.Second
	maxRetries      = 1000 // so that only the caller's deadline ends a call
	maxHedges       = 3
	defaultsName    = "defaults"
)

func (s settings) isDefault() bool { return s == settings{} }

func (s settings) getHedgeDelay() time.Duration { return s.attemptTimeout / 4 }

func (s settings) String() string {
	switch {
	case s.isDefault():
		return defaultsName
	case s.feature == noFeature:
		return s.firstPause.String()
	}
	return fmt.Sprintf("%v, %s", s.firstPause, s.feature)
}

// listSettings returns the defaults, and then every tuned variant.
func (l library) listSettings(attemptTimeout time.Duration) []settings {
	all := []settings{{}}
	for _, feature := range l.features {
		for _, firstPause := range []time.Duration{shortFirstPause, longFirstPause} {
			all = append(all, settings{firstPause, attemptTimeout, feature})
		}
	}
	return all
}

func readResponse(resp *http.Response, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	return io.ReadAll(resp.Body)
}

// isIdempotent is the rule that bide applies by default. Tuned peers get it
// through their retry predicates.
func isIdempotent(method string, header http.Header) bool {
	return method == http.MethodGet || header.Get(idempotencyKeyHeader) != ""
}

// wasNotProcessed reports whether even a request that is not idempotent may be retried.
func wasNotProcessed(resp *http.Response, err error) bool {
	return isDialError(err) || resp != nil && resp.StatusCode == http.StatusTooManyRequests
}

func isDialError(err error) bool {
	opErr, ok := errors.AsType[*net.OpError](err)
	return ok && opErr.Op == "dial"
}

func isFailure(resp *http.Response, err error) bool {
	return err != nil || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode >= 500
}

// bufferingTransport reads the body within the attempt, so that a peer retries
// an interrupted download.
type bufferingTransport struct{ base http.RoundTripper }

func (t bufferingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.base.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	buffered := *resp
	buffered.Body = io.NopCloser(bytes.NewReader(body))
	return &buffered, nil
}

// overloadTransport marks refused connections and every 503 as throttled. It is
// the recipe in docs/throttle.md.
type overloadTransport struct{ base http.RoundTripper }

func (t overloadTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.base.RoundTrip(req)
	if opErr, ok := errors.AsType[*net.OpError](err); ok && opErr.Op == "dial" {
		return nil, bide.MarkThrottled(err)
	}
	if err == nil && resp.StatusCode == http.StatusServiceUnavailable {
		defer resp.Body.Close()
		return nil, bide.MarkThrottled(httpretry.CheckResponse(resp))
	}
	return resp, err
}

func newBideClient(base http.RoundTripper, s settings) client {
	transport := &httpretry.Transport{Base: base}
	httpClient := &http.Client{Transport: transport}
	send := func(req *http.Request) ([]byte, error) { return readResponse(httpClient.Do(req)) }
	if s.isDefault() {
		return send
	}
	policy := &transport.Policy
	policy.Timeout, policy.LastChance = s.attemptTimeout, 5*latency
	if s.firstPause == longFirstPause { // the zero Schedule starts from shortFirstPause
		policy.Backoff = backoff.Exponential(s.firstPause, 2).Cap(maxPause).Random(backoff.RandomEqual)
	}
	policy.Backoff = policy.Backoff.MaxRetries(maxRetries)
	switch s.feature {
	case withThrottle:
		policy.Throttle = new(bide.Throttle)
	case withOverloadThrottle:
		policy.Throttle, transport.Base = new(bide.Throttle), overloadTransport{base}
	case withBudget:
		policy.Budget = new(bide.Budget)
	case withHedge:
		hedging := bide.Policy{Backoff: backoff.Constant(s.getHedgeDelay()).MaxRetries(maxHedges)}
		return func(req *http.Request) ([]byte, error) {
			body, release, err := bide.Hedge(req.Context(), hedging, func(ctx context.Context) ([]byte, error) {
				return send(req.WithContext(ctx))
			})
			release()
			return body, err
		}
	}
	return send
}

func newRetryableHTTPClient(base http.RoundTripper, s settings) client {
	newClient := func(isIdempotent bool) *http.Client {
		c := retryablehttp.NewClient()
		c.Logger, c.HTTPClient = nil, &http.Client{Transport: base}
		if s.isDefault() {
			return c.StandardClient()
		}
		c.HTTPClient = &http.Client{Transport: bufferingTransport{base}, Timeout: s.attemptTimeout}
		c.RetryMax, c.RetryWaitMin, c.RetryWaitMax = maxRetries, s.firstPause, maxPause
		if s.feature == withLinearJitter {
			c.Backoff, c.RetryWaitMax = retryablehttp.RateLimitLinearJitterBackoff, 2*s.firstPause
		}
		c.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			shouldRetry, checkErr := retryablehttp.DefaultRetryPolicy(ctx, resp, err)
			return shouldRetry && (isIdempotent || wasNotProcessed(resp, err)), checkErr
		}
		return c.StandardClient()
	}
	return selectByIdempotency(newClient)
}

// selectByIdempotency serves libraries whose retry predicate cannot see the request.
func selectByIdempotency(newClient func(isIdempotent bool) *http.Client) client {
	clients := map[bool]*http.Client{true: newClient(true), false: newClient(false)}
	return func(req *http.Request) ([]byte, error) {
		return readResponse(clients[isIdempotent(req.Method, req.Header)].Do(req))
	}
}

func newFailsafeClient(base http.RoundTripper, s settings) client {
	return selectByIdempotency(func(isIdempotent bool) *http.Client {
		retry := failsafehttp.NewRetryPolicyBuilder()
		if s.isDefault() {
			return &http.Client{Transport: failsafehttp.NewRoundTripper(base, retry.Build())}
		}
		retry.WithMaxRetries(maxRetries).WithBackoff(s.firstPause, maxPause).AbortIf(func(resp *http.Response, err error) bool {
			isLocal := errors.Is(err, circuitbreaker.ErrOpen) || errors.Is(err, adaptivethrottler.ErrExceeded)
			return !isIdempotent && !isLocal && !wasNotProcessed(resp, err)
		})
		if s.feature != withoutJitter {
			retry.WithJitterFactor(0.25)
		}
		var inner []failsafe.Policy[*http.Response]
		switch s.feature {
		case withBudget:
			retry.WithBudget(budget.NewBuilder().Build())
		case withBreaker:
			inner = append(inner, circuitbreaker.NewBuilder[*http.Response]().HandleIf(isFailure).
				WithFailureThreshold(5).WithSuccessThreshold(1).
				WithDelay(5*s.firstPause).WithDelayFunc(failsafehttp.DelayFunc).Build())
		case withAdaptiveLimit:
			inner = append(inner, adaptivethrottler.NewBuilder[*http.Response]().HandleIf(isFailure).
				WithFailureRateThreshold(0.1, 10, 10*time.Second).Build())
		case withHedge:
			inner = append(inner, hedgepolicy.NewBuilderWithDelay[*http.Response](s.getHedgeDelay()).WithMaxHedges(maxHedges).Build())
		}
		policies := append([]failsafe.Policy[*http.Response]{retry.Build()}, inner...)
		policies = append(policies, timeout.New[*http.Response](s.attemptTimeout))
		return &http.Client{Transport: failsafehttp.NewRoundTripper(bufferingTransport{base}, policies...)}
	})
}

type silentLogger struct{}

func (silentLogger) Errorf(string, ...any) {}
func (silentLogger) Warnf(string, ...any)  {}
func (silentLogger) Debugf(string, ...any) {}

func newRestyClient(base http.RoundTripper, s settings) client {
	// resty does not retry until it has a count; three is the one in its README.
	c := resty.New().SetTransport(base).SetLogger(silentLogger{}).SetRetryCount(3)
	if !s.isDefault() {
		c.SetRetryCount(maxRetries).SetRetryWaitTime(s.firstPause).SetRetryMaxWaitTime(maxPause).SetTimeout(s.attemptTimeout)
		c.AddRetryCondition(func(resp *resty.Response, err error) bool {
			return isFailure(resp.RawResponse, err) &&
				(isIdempotent(resp.Request.Method, resp.Request.Header) || wasNotProcessed(resp.RawResponse, err))
		})
		c.SetRetryAfter(func(_ *resty.Client, resp *resty.Response) (time.Duration, error) {
			seconds, _ := strconv.Atoi(resp.Header().Get("Retry-After")) // 0 selects the backoff
			return time.Duration(seconds) * time.Second, nil
		})
	}
	return func(req *http.Request) ([]byte, error) {
		r := c.R().SetContext(req.Context()).SetHeaderMultiValues(req.Header)
		if req.Body != nil {
			r.SetBody(measure.Must(io.ReadAll(req.Body)))
		}
		resp, err := r.Execute(req.Method, req.URL.String())
		if err != nil {
			return nil, err
		}
		if resp.StatusCode() != http.StatusOK {
			return nil, errors.New(resp.Status())
		}
		return resp.Body(), nil
	}
}

// unsafeToRetryError tells the AWS SDK not to retry the error that it wraps.
type unsafeToRetryError struct{ error }

func (unsafeToRetryError) RetryableError() bool { return false }

func newAWSRetryer(s settings) aws.Retryer {
	if s.isDefault() {
		return awsretry.NewStandard()
	}
	// A 503 with a hint is the equivalent of S3's SlowDown.
	isThrottle := awsretry.IsErrorThrottleFunc(func(err error) aws.Ternary {
		respErr, hasResponse := errors.AsType[*smithyhttp.ResponseError](err)
		isOverload := isDialError(err) || hasResponse && respErr.HTTPStatusCode() == http.StatusServiceUnavailable
		if hasResponse && respErr.Response.Header.Get("Retry-After") != "" || isOverload && s.feature == withOverloadAdaptiveLimit {
			return aws.TrueTernary
		}
		return aws.UnknownTernary
	})
	configure := func(o *awsretry.StandardOptions) {
		o.MaxAttempts, o.BaseDelay, o.MaxBackoff = maxRetries+1, s.firstPause, maxPause
		o.Throttles = append(o.Throttles, isThrottle)
		if s.feature != withBudget {
			o.RateLimiter = ratelimit.None
		}
	}
	if s.feature != withAdaptiveLimit && s.feature != withOverloadAdaptiveLimit {
		return awsretry.NewStandard(configure)
	}
	return steppingRetryer{awsretry.NewAdaptiveMode(func(o *awsretry.AdaptiveModeOptions) {
		o.StandardOptions, o.Throttles = append(o.StandardOptions, configure), append(o.Throttles, isThrottle)
	})}
}

// A steppingRetryer lets adaptive mode run in virtual time. That mode polls for a
// token, and can round its sleep down to zero, which a virtual clock never
// passes. Here each poll, which calls Done, takes a microsecond.
type steppingRetryer struct{ *awsretry.AdaptiveMode }

func (r steppingRetryer) GetAttemptToken(ctx context.Context) (func(error) error, error) {
	return r.AdaptiveMode.GetAttemptToken(steppingContext{ctx})
}

type steppingContext struct{ context.Context }

func (c steppingContext) Done() <-chan struct{} {
	time.Sleep(time.Microsecond)
	return c.Context.Done()
}

// newAWSClient runs the SDK's own retry middleware over its own HTTP handler, as
// a generated service client does.
func newAWSClient(base http.RoundTripper, s settings) client {
	httpClient := &http.Client{Transport: base}
	if !s.isDefault() {
		httpClient = &http.Client{Transport: bufferingTransport{base}, Timeout: s.attemptTimeout}
	}
	handler := smithyhttp.NewClientHandlerWithOptions(httpClient)
	attempt := middleware.FinalizeHandlerFunc(func(ctx context.Context, in middleware.FinalizeInput) (middleware.FinalizeOutput, middleware.Metadata, error) {
		result, metadata, err := handler.Handle(ctx, in.Request)
		resp := result.(*smithyhttp.Response)
		if err == nil && resp.StatusCode != http.StatusOK {
			resp.Body.Close()
			err = &smithyhttp.ResponseError{Response: resp, Err: errors.New(resp.Status)}
		}
		req := in.Request.(*smithyhttp.Request)
		if err != nil && !s.isDefault() && !isIdempotent(req.Method, req.Header) && !wasNotProcessed(resp.Response, err) {
			err = unsafeToRetryError{err}
		}
		return middleware.FinalizeOutput{Result: resp.Response}, metadata, err
	})
	retryLoop := awsretry.NewAttemptMiddleware(newAWSRetryer(s), smithyhttp.RequestCloner)
	return func(req *http.Request) ([]byte, error) {
		r := smithyhttp.NewStackRequest().(*smithyhttp.Request)
		r.Method, r.URL, r.Header = req.Method, req.URL, req.Header
		if req.Body != nil {
			r = measure.Must(r.SetStream(bytes.NewReader(measure.Must(io.ReadAll(req.Body)))))
			r.ContentLength = req.ContentLength
		}
		out, _, err := retryLoop.HandleFinalize(req.Context(), middleware.FinalizeInput{Request: r}, attempt)
		resp, _ := out.Result.(*http.Response)
		return readResponse(resp, err)
	}
}

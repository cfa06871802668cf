// Package s3 reaches an S3-compatible store, and keeps a lake in one.
package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
)

// Scheme starts every address in a bucket.
const Scheme = "s3://"

// IsURL tells an address in a bucket from a local path.
func IsURL(location string) bool { return strings.HasPrefix(location, Scheme) }

// Address is an object or a prefix. Key is taken as it is written, with no percent-decoding.
type Address struct{ Bucket, Key string }

// Parse reads s3://bucket/key, without any slash at its end.
func Parse(url string) (Address, error) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(url, Scheme), "/")
	key = strings.TrimRight(key, "/")
	if !IsURL(url) || bucket == "" || strings.Trim(strings.ToLower(bucket), "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" || bucket[0] == '.' {
		return Address{}, fmt.Errorf("%q is not of the form s3://bucket/prefix", url)
	}
	// Some stores and proxies resolve these as a file system would.
	if key != "" && slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return Address{}, fmt.Errorf(`%q has a part that is empty, "." or ".."`, url)
	}
	return Address{bucket, key}, nil
}

// Join returns the address of a name under a prefix.
func (a Address) Join(name string) Address {
	if a.Key != "" && name != "" {
		name = "/" + name
	}
	return Address{a.Bucket, a.Key + name}
}

// prefix starts the keys of the objects under an address.
func (a Address) prefix() string { return strings.TrimPrefix(a.Key+"/", "/") }

func (a Address) String() string { return strings.TrimSuffix(Scheme+a.Bucket+"/"+a.Key, "/") }

// Settings say how to reach the store. With none, the AWS variables and shared files do.
type Settings struct {
	// Endpoint, with the two keys, takes the place of every such variable and file.
	Endpoint, AccessKey, SecretKey string
	// Stall ends an attempt in which no byte has moved for this long. Zero means 15 s.
	Stall time.Duration
	// Backoff bounds the pause before the first retry, and doubles for each. Zero means 200 ms.
	Backoff time.Duration
	// PartBytes is the size above which an object is uploaded in parts. Zero means 256 MiB.
	PartBytes int64
}

const (
	defaultAttempts = 5
	maxBackoff      = 20 * time.Second
)

// client is safe for concurrent use.
type client struct {
	api       *awss3.Client
	retryer   aws.Retryer
	partBytes int64
}

// connect reads the settings and sends nothing. Every HTTP request is counted in requests.
func (s Settings) connect(ctx context.Context, requests *atomic.Int64) (*client, error) {
	shared := aws.Config{BaseEndpoint: &s.Endpoint, Credentials: credentials.NewStaticCredentialsProvider(s.AccessKey, s.SecretKey, "")}
	if s.Endpoint == "" {
		var err error
		if shared, err = config.LoadDefaultConfig(ctx); err != nil {
			return nil, fmt.Errorf("read the AWS settings: %w", err)
		}
	}
	retryer := s.retryer(cmp.Or(shared.RetryMaxAttempts, defaultAttempts))
	api := awss3.NewFromConfig(shared, func(o *awss3.Options) {
		o.Region, o.Retryer, o.Logger = cmp.Or(o.Region, "us-east-1"), retryer, logging.Nop{}
		// Most other stores have no host name for each bucket, and some refuse the newer checksums.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation, o.ResponseChecksumValidation = aws.RequestChecksumCalculationWhenRequired, aws.ResponseChecksumValidationWhenRequired
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = client.WithTransportOptions(s.limitStalls)
		}
		o.HTTPClient = countingClient{o.HTTPClient, requests}
	})
	return &client{api, retryer, cmp.Or(s.PartBytes, defaultPartBytes)}, nil
}

// retryer adds to the SDK's rules, which cover broken connections, 5xx and SlowDown.
func (s Settings) retryer(attempts int) aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		// With a quota, retries would be refused for a while after an outage.
		o.MaxAttempts, o.RateLimiter = attempts, ratelimit.None
		o.Retryables = append(o.Retryables,
			retry.RetryableErrorCode{Codes: map[string]struct{}{"ConditionalRequestConflict": {}, "OperationAborted": {}}},
			retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			longest := min(cmp.Or(s.Backoff, 200*time.Millisecond)<<min(max(attempt-1, 0), 16), maxBackoff)
			return longest/2 + rand.N(longest/2+1), nil
		})
	})
}

func (s Settings) limitStalls(transport *http.Transport) {
	stall := cmp.Or(s.Stall, 15*time.Second)
	transport.IdleConnTimeout = stall / 2
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: stall}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return watchedConn{conn, stall}, nil
	}
}

// watchedConn fails when nothing moves in either direction, however long a transfer takes.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c watchedConn) Read(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Read(data)
}

func (c watchedConn) Write(data []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.stall))
	return c.Conn.Write(data)
}

// countingClient counts on the wire, so that it sees the transport's own retries and no failed dial.
type countingClient struct {
	awss3.HTTPClient
	requests *atomic.Int64
}

func (c countingClient) Do(request *http.Request) (*http.Response, error) {
	trace := &httptrace.ClientTrace{WroteHeaders: func() { c.requests.Add(1) }}
	return c.HTTPClient.Do(request.WithContext(httptrace.WithClientTrace(request.Context(), trace)))
}

func statusOf(err error) int {
	if response := (*awshttp.ResponseError)(nil); errors.As(err, &response) {
		return response.HTTPStatusCode()
	}
	return 0
}

// explain marks an absent object with fs.ErrNotExist, and adds the remedy where there is one.
func explain(err error) error {
	var code string
	if refusal := smithy.APIError(nil); errors.As(err, &refusal) {
		code = refusal.ErrorCode()
	}
	switch status := statusOf(err); {
	case code == "NoSuchKey":
		return fs.ErrNotExist
	case code == "NoSuchBucket":
		return fmt.Errorf("the bucket does not exist; create it first: %w", err)
	case status == http.StatusMovedPermanently || code == "AuthorizationHeaderMalformed":
		return fmt.Errorf("the bucket may be in another region; set AWS_REGION: %w", err)
	case status == http.StatusForbidden:
		return fmt.Errorf("the store refuses these credentials; check AWS_ACCESS_KEY_ID or AWS_PROFILE, and the bucket's policy: %w", err)
	}
	return err
}

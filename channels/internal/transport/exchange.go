// Package transport makes an adapter's HTTP requests, each exactly once, and says how far each got.
package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"
)

// maxReply is far above any platform's reply. The largest is a page of Slack history.
const maxReply = 16 << 20

// pool is used without an [http.Client], which would follow redirects and put the URL into its errors.
// It speaks HTTP/1.1 alone: there a broken connection leaves one request in doubt, not hundreds, and net/http
// resends a POST only if none of it was written.
var pool = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext,
	TLSHandshakeTimeout: 10 * time.Second,
	MaxIdleConns:        2048,
	MaxIdleConnsPerHost: 1024,
	// Below the idle limits of common servers and gateways, so that they do not close a connection as it is reused.
	IdleConnTimeout:        25 * time.Second,
	MaxResponseHeaderBytes: 64 << 10,
	DisableCompression:     true,
}

var errNoReply = errors.New("no reply")

// Exchange is the HTTP client of one call, and the record of its last request. The platforms' libraries drop
// statuses, headers or bodies and put secrets into errors, so adapters read the outcome here.
type Exchange struct {
	ctx context.Context
	// WithholdBody hands the library an empty body, which spares it decoding a reply that the adapter reads itself.
	WithholdBody bool
	// Status is 0 if no reply came. Body is nil if it did not come whole.
	Status int
	Header http.Header
	Body   []byte

	err error
	// written is set once a whole request went to a connection, and stale if that was closed before.
	written, stale atomic.Bool
}

// New returns an exchange whose requests end with ctx.
func New(ctx context.Context) *Exchange { return &Exchange{ctx: ctx} }

// Do implements the libraries' client interfaces. Its errors say nothing of the request.
func (e *Exchange) Do(request *http.Request) (*http.Response, error) {
	e.Status, e.Header, e.Body = 0, nil, nil
	e.written.Store(false)
	request = request.WithContext(httptrace.WithClientTrace(e.ctx, &httptrace.ClientTrace{
		GetConn:      func(string) { e.written.Store(false) },
		GotConn:      e.checkConnection,
		WroteRequest: func(info httptrace.WroteRequestInfo) { e.written.Store(info.Err == nil) },
	}))
	if e.err = prepare(request); e.err != nil {
		return nil, errNoReply
	}
	response, err := e.roundTrip(request)
	if e.err = err; err != nil {
		return nil, errNoReply
	}
	defer response.Body.Close()
	e.Status, e.Header = response.StatusCode, response.Header
	if body, err := io.ReadAll(io.LimitReader(response.Body, maxReply)); err == nil && len(body) < maxReply {
		e.Body = body
	}
	reply := *response
	if reply.Body = http.NoBody; !e.WithholdBody {
		reply.Body = io.NopCloser(bytes.NewReader(e.Body))
	}
	return &reply, nil
}

// checkConnection closes a kept connection that the server has closed, before anything is written to it.
// net/http would notice only a moment later, when the request's fate could no longer be told.
func (e *Exchange) checkConnection(info httptrace.GotConnInfo) {
	conn := info.Conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	stale := info.Reused && closedByPeer(conn)
	if e.stale.Store(stale); stale {
		conn.Close()
	}
}

// roundTrip moves on to another connection when one proves stale. Nothing was sent on that, so this is no resend.
func (e *Exchange) roundTrip(request *http.Request) (*http.Response, error) {
	const connections = 3
	for tried := 1; ; tried++ {
		response, err := pool.RoundTrip(request)
		// net/http has this error, which it does not export, for when it was the first to notice.
		if err == nil || !e.stale.Swap(false) && !strings.HasSuffix(err.Error(), "server closed idle connection") {
			return response, err
		}
		e.written.Store(false)
		if tried == connections || request.GetBody == nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
}

// Request makes a request without a library. The header may be nil.
func (e *Exchange) Request(method, url string, header http.Header, body []byte) {
	request, err := http.NewRequestWithContext(e.ctx, method, url, bytes.NewReader(body))
	if e.err = err; err != nil {
		return
	}
	if header != nil {
		request.Header = header
	}
	if response, err := e.Do(request); err == nil {
		response.Body.Close()
	}
}

func prepare(request *http.Request) error {
	if user := request.URL.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	// With this header in its usual spelling, net/http would resend a POST that may have arrived.
	if key, ok := request.Header["Idempotency-Key"]; ok {
		delete(request.Header, "Idempotency-Key")
		request.Header["idempotency-key"] = key //nolint:staticcheck // The spelling is the point.
	}
	if request.Body == nil || request.GetBody != nil {
		return nil
	}
	// The libraries upload through a pipe. With a stated length, a request that was cut short cannot count as whole.
	defer request.Body.Close()
	body, err := io.ReadAll(request.Body)
	request.ContentLength = int64(len(body))
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body = io.NopCloser(bytes.NewReader(body))
	return err
}

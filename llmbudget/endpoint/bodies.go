package endpoint

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/llmbudget"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

const (
	bodyTimeout = time.Minute
	// A call over HTTP waits with its body in memory, so those are bounded, for each agent and for all.
	maxAgentBytes = 512 << 20
	maxHeldBytes  = 2 << 30
)

// bodies counts the bytes of the requests that are being read or wait. The zero value is empty.
type bodies struct {
	mu      sync.Mutex
	total   int64
	byAgent map[string]int64
}

// change reports false, and changes nothing, if there is no room.
func (b *bodies) change(agent string, bytes int64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	held := b.byAgent[agent] + bytes
	if bytes > 0 && (held > maxAgentBytes || b.total+bytes > maxHeldBytes) {
		return false
	}
	if b.byAgent == nil {
		b.byAgent = map[string]int64{}
	}
	if b.total, b.byAgent[agent] = b.total+bytes, held; held == 0 {
		delete(b.byAgent, agent)
	}
	return true
}

// read gives the call its request, or answers why not.
func (b *bodies) read(x *exchange) bool {
	r := x.request
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
		x.refuse(http.StatusUnsupportedMediaType, "unsupported_encoding", "The request is compressed. Send it without Content-Encoding.")
		return false
	}
	x.bodies = b
	control := http.NewResponseController(x.writer)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout)) // a writer without deadlines has no connection to wait on
	body, err := x.readBody()
	switch {
	case errors.Is(err, errNoRoom):
		x.finish(client.Result{
			Status: client.StatusRejected, Reason: "queue_full", RetryAfter: client.Duration(time.Second),
			Error: "Too many bytes of calls are waiting over HTTP. Try again later, or publish calls on NATS, where they wait on disk.",
		})
	case errors.Is(err, errTooLarge):
		x.refuse(http.StatusRequestEntityTooLarge, "too_large", fmt.Sprintf("The request is larger than %d MiB. Send less, or refer to files by URL.", dialect.MaxRequestBytes>>20))
	case errors.Is(err, os.ErrDeadlineExceeded):
		x.refuse(http.StatusRequestTimeout, "slow_request", fmt.Sprintf("The request's body did not arrive within %s. Send it again.", bodyTimeout))
	case err != nil:
		x.refuse(http.StatusBadRequest, "invalid_request", "The request's body ended early. Send it again.")
	default:
		_ = control.SetReadDeadline(time.Time{})
		if x.call.Request, err = dialect.ReadRequest(x.api, body); err != nil {
			x.finish(llmbudget.InvalidRequest(err))
		}
	}
	return err == nil
}

var (
	errNoRoom   = errors.New("no room for the body")
	errTooLarge = errors.New("the body is too large")
)

func (x *exchange) readBody() ([]byte, error) {
	if x.request.ContentLength > dialect.MaxRequestBytes {
		return nil, errTooLarge
	}
	return llmbudget.ReadBody(counted{x}, x.request.ContentLength)
}

// counted charges a body to its agent as it arrives.
type counted struct{ *exchange }

func (c counted) Read(into []byte) (int, error) {
	read, err := c.request.Body.Read(into)
	if c.held+int64(read) > dialect.MaxRequestBytes {
		return 0, errTooLarge
	}
	if !c.bodies.change(c.call.Ref.Agent, int64(read)) {
		return 0, errNoRoom
	}
	c.held += int64(read)
	return read, err
}

func (x *exchange) release() {
	if x.held > 0 {
		x.bodies.change(x.call.Ref.Agent, -x.held)
		x.held = 0
	}
}

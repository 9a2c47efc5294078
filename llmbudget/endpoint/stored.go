package endpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/llmbudget"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

// lastResults is how long, at a stop, the last results get to reach their callers.
const lastResults = 250 * time.Millisecond

// serveStored sends a call with an Idempotency-Key the way of a NATS call. It outlives its connection, since a
// retry comes only after that has closed.
func (e *Endpoint) serveStored(x *exchange, envelope client.Envelope, key string) {
	x.call.Ref.ID = idOf(key)
	envelope.ID = client.ID(x.call.Ref.ID)
	call := client.Call{Envelope: envelope, API: x.api, Request: x.call.Request.Body, Header: x.storedHeader()}
	ctx, cancel := context.WithCancel(x.request.Context())
	defer cancel()
	leave := context.AfterFunc(e.Gateway.Lingering(), func() { time.AfterFunc(lastResults, cancel) })
	defer leave()

	agent, err := client.New(e.Store.Conn, x.call.Ref.Agent, client.WithPrefix(e.Store.Prefix))
	var result client.Result
	switch {
	case err != nil:
	case x.call.Request.Stream:
		result, err = x.relay(ctx, agent, call)
	default:
		result, err = agent.Call(ctx, call)
	}
	if err != nil {
		result = notStored(err, e.Store.MaxBody())
	}
	if !x.streaming {
		x.finish(result)
	} else if err != nil {
		_ = x.Send(dialect.ErrorEvent(x.api, result.Reason, result.Error)) // nothing follows it
	}
}

// idOf keeps a key that can be an id as it is, so that its result can be read on NATS under the same name.
func idOf(key string) string {
	if client.ValidID(key) && !strings.HasPrefix(key, "seq-") {
		return key
	}
	return fmt.Sprintf("key-%x", sha256.Sum256([]byte(key)))
}

func (x *exchange) storedHeader() map[string][]string {
	header := map[string][]string{llmbudget.DoorHeader: {"http"}}
	for _, name := range llmbudget.PassedHeaders {
		if values := x.request.Header[name]; values != nil {
			header[name] = values
		}
	}
	return header
}

// relay passes a stored call's chunks on. A repeat gets none, and is streamed the stored answer.
func (x *exchange) relay(ctx context.Context, agent *client.Client, call client.Call) (client.Result, error) {
	result, err := agent.Stream(ctx, call, func(chunk client.Chunk) error {
		if !x.streaming {
			x.Begin(chunk.Provider, chunk.Attempts)
		}
		return x.Send(dialect.Event{Name: chunk.Event, Data: chunk.Data})
	})
	var rest []dialect.Event
	switch {
	case err != nil:
		return result, err
	case !result.Status.Succeeded():
		if x.streaming && result.Status != client.StatusFailed { // a failed stream has had its error event
			rest = append(rest, dialect.ErrorEvent(x.api, result.Reason, result.Error))
		}
	case !x.streaming:
		if rest, err = dialect.Replay(x.call.Request, result.Response); err != nil {
			return result, err
		}
		x.Begin(result.Provider, len(result.Attempts))
	case x.api == client.APIChat:
		rest = append(rest, dialect.Event{Data: []byte("[DONE]")})
	}
	for _, event := range rest {
		if err := x.Send(event); err != nil {
			return result, err
		}
	}
	return result, nil
}

func notStored(err error, maxBody int) client.Result {
	result := client.Result{Status: client.StatusRejected}
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		result.Reason = "too_large"
		result.Error = fmt.Sprintf("A call with an Idempotency-Key is stored, and may take at most %d bytes. Send less, or leave the key out.", maxBody)
	case errors.Is(err, client.ErrQueueFull):
		result.Reason, result.RetryAfter = "queue_full", client.Duration(time.Second)
		result.Error = "The queue is full. Try again once it has drained."
	default:
		result.Reason, result.HTTPStatus, result.RetryAfter = "interrupted", http.StatusServiceUnavailable, client.Duration(time.Second)
		result.Error = "The dispatcher is stopping, or lost touch with NATS. Send the call again with the same Idempotency-Key: it is not charged twice."
	}
	return result
}

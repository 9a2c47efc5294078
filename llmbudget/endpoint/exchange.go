package endpoint

import (
	"cmp"
	"math"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/upload"
	"github.com/dispatcher/dispatcher/llmbudget"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

// keptBuffer is the largest write buffer that an open stream keeps.
const keptBuffer = 4 << 10

var (
	jsonType   = []string{"application/json"}
	streamType = []string{"text/event-stream; charset=utf-8"}
)

// exchange is one HTTP request and its answer.
type exchange struct {
	writer  http.ResponseWriter
	request *http.Request
	api     client.API
	call    llmbudget.Call
	// share is the memory that its body takes, until the answer begins.
	share upload.Share

	// streaming is set once a stream has begun.
	streaming bool
	buffer    []byte
}

func (x *exchange) describe(provider string, attempts int) http.Header {
	header := x.writer.Header()
	if x.call.Ref.ID != "" {
		header["Dispatch-Ref"] = []string{x.call.Ref.String()}
		header[client.AttemptsHeader] = []string{strconv.Itoa(attempts)}
	}
	if provider != "" {
		header[client.ProviderHeader] = []string{provider}
	}
	if id := x.call.RequestID; id != "" && x.api == client.APIMessages {
		header["Request-Id"] = []string{id}
	} else if id != "" {
		header["X-Request-Id"] = []string{id}
	}
	return header
}

// Begin implements [llmbudget.Sink].
func (x *exchange) Begin(provider string, attempts int) {
	header := x.describe(provider, attempts)
	header["Content-Type"], header["Cache-Control"] = streamType, []string{"no-cache"}
	header["X-Accel-Buffering"] = []string{"no"} // or nginx, in front, would hold chunks back
	x.streaming = true
	x.share.Release()
	// Writing the headers takes 4 KiB of stack, which this goroutine would keep as long as the stream is open.
	var writing sync.WaitGroup
	writing.Go(func() { _ = http.NewResponseController(x.writer).Flush() }) // the first event meets the same error
	writing.Wait()
}

// Send implements [llmbudget.Sink].
func (x *exchange) Send(event dialect.Event) error {
	x.buffer = event.AppendSSE(x.buffer[:0])
	if _, err := x.writer.Write(x.buffer); err != nil {
		return err
	}
	if cap(x.buffer) > keptBuffer {
		x.buffer = nil
	}
	return http.NewResponseController(x.writer).Flush()
}

func (x *exchange) refuse(status int, reason, message string) {
	x.finish(client.Result{Status: client.StatusRejected, Reason: reason, Error: message, HTTPStatus: status})
}

// finish answers with a result, unless a stream has done so.
func (x *exchange) finish(result client.Result) {
	if x.streaming {
		return
	}
	header := x.describe(result.Provider, len(result.Attempts))
	status, body := http.StatusOK, []byte(result.Response)
	if !result.Status.Succeeded() {
		if status = statusOf(result); body == nil {
			body = dialect.ErrorBody(x.api, status, result.Reason, result.Error)
		}
		header["Dispatch-Status"] = []string{string(result.Status)}
		header["X-Should-Retry"] = []string{strconv.FormatBool(worthRetrying(result))}
		if result.RetryAfter > 0 {
			header["Retry-After"] = []string{strconv.Itoa(int(math.Ceil(time.Duration(result.RetryAfter).Seconds())))}
		}
	}
	header["Content-Type"], header["Content-Length"] = jsonType, []string{strconv.Itoa(len(body))}
	x.writer.WriteHeader(status)
	_, _ = x.writer.Write(body) // a caller that has gone needs no answer
}

// worthRetrying is true only of a call that was turned away for the moment. Any other has had its retries, and an
// SDK would multiply them.
func worthRetrying(result client.Result) bool {
	return result.RetryAfter > 0 || result.Reason == llmbudget.ReasonStopping || result.Reason == llmbudget.ReasonNoHolder
}

var (
	statusByReason = map[string]int{
		"unknown_model": http.StatusNotFound, "chain_not_allowed": http.StatusForbidden, "id_conflict": http.StatusConflict,
		"too_large": http.StatusRequestEntityTooLarge, "queue_full": http.StatusTooManyRequests, "too_many_agents": http.StatusTooManyRequests,
		"provider_parked": http.StatusServiceUnavailable, "provider_stopped": http.StatusServiceUnavailable,
	}
	statusByStatus = map[client.Status]int{
		client.StatusRejected: http.StatusBadRequest, client.StatusExpired: http.StatusGatewayTimeout, client.StatusCancelled: http.StatusConflict,
	}
)

func statusOf(result client.Result) int {
	return cmp.Or(result.HTTPStatus, statusByReason[result.Reason], statusByStatus[result.Status], http.StatusBadGateway)
}

// Package endpoint is the HTTP door for LLM calls. It behaves as the vendors' own APIs, so that an SDK needs only
// a new base URL.
package endpoint

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/internal/upload"
	"github.com/dispatcher/dispatcher/llmbudget"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

// Endpoint is set up through its exported fields, all of which are required.
type Endpoint struct {
	Gateway *llmbudget.Gateway
	Store   *store.Store
	Access  *access.Guard
	Config  func() *config.Config

	// bodies counts the bytes of the calls that are being read or wait.
	bodies upload.Shares
}

// Route adds the endpoint's paths to mux.
func (e *Endpoint) Route(mux *http.ServeMux) {
	for path, api := range map[string]client.API{
		"/v1/chat/completions": client.APIChat, "/v1/responses": client.APIResponses, "/v1/embeddings": client.APIEmbeddings,
		"/v1/messages": client.APIMessages, "/v1/messages/count_tokens": dialect.APICountTokens,
	} {
		mux.Handle("POST "+path, e.handler(api, e.serveCall))
		for _, mistaken := range []string{strings.TrimPrefix(path, "/v1"), "/v1" + path} {
			mux.Handle("POST "+mistaken, e.handler(api, func(x *exchange) {
				x.refuse(http.StatusNotFound, "wrong_base_url", "The path is "+path+". The base URL ends in /v1 for an OpenAI client, and has no path for an Anthropic one.")
			}))
		}
	}
	mux.Handle("GET /v1/responses/{id}", e.handler(client.APIResponses, func(x *exchange) {
		if x.request.URL.Query().Get("stream") == "true" {
			x.refuse(http.StatusBadRequest, "unsupported_request", "A stored response cannot be streamed through the dispatcher. Fetch it without stream.")
			return
		}
		x.finish(e.Gateway.GetResponse(x.request.Context(), x.call.Ref.Agent, x.request.PathValue("id")))
	}))
	mux.Handle("POST /v1/responses/{id}/cancel", e.handler(client.APIResponses, func(x *exchange) {
		x.finish(e.Gateway.CancelResponse(x.request.Context(), x.call.Ref.Agent, x.request.PathValue("id")))
	}))
	mux.Handle("GET /v1/models", e.handler("", e.serveModels))
	mux.Handle("GET /v1/models/{id...}", e.handler("", e.serveModel))
}

// handler names the caller. Without an api, the request's headers tell the dialect.
func (e *Endpoint) handler(api client.API, serve func(*exchange)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{writer: w, request: r, api: api}
		if api == "" && r.Header.Get("Anthropic-Version") != "" {
			x.api = client.APIMessages
		}
		agent, refusal := e.Access.Agent(r)
		if refusal != nil {
			x.refuse(refusal.Status, refusal.Reason, refusal.Message)
			return
		}
		x.call.Ref = client.Ref{Agent: cmp.Or(agent, config.Anonymous), Channel: client.CallChannel}
		serve(x)
	}
}

func (e *Endpoint) serveCall(x *exchange) {
	defer x.share.Release()
	if e.receive(x) {
		x.answer(e.Gateway.Do(x.request.Context(), &x.call))
	}
}

// receive reports false for a call that it has answered itself.
func (e *Endpoint) receive(x *exchange) bool {
	envelope, err := readEnvelope(x.request.Header)
	if err != nil {
		x.refuse(http.StatusBadRequest, "invalid_header", err.Error())
		return false
	}
	if x.share = e.bodies.For(x.call.Ref.Agent); !x.readRequest() {
		return false
	}
	if key := x.request.Header.Get("Idempotency-Key"); key != "" && x.api != dialect.APICountTokens {
		e.serveStored(x, envelope, key)
		return false
	}
	call := &x.call
	call.Ref.ID = "http-" + strconv.FormatUint(rand.Uint64(), 36)
	call.Run, call.Cause, call.Header, call.Sink = string(envelope.Run), envelope.Cause, x.request.Header, x
	call.Priority = cmp.Or(envelope.Priority, e.Config().PriorityFor(call.Ref.Agent))
	call.At = time.Now()
	call.Deadline = call.At.Add(cmp.Or(time.Duration(envelope.TTL), llmbudget.HTTPLifetime))
	return true
}

func (x *exchange) answer(result *client.Result) {
	if x.api == dialect.APICountTokens && cannotCount(result) {
		result = &client.Result{Status: client.StatusCompleted, Response: fmt.Appendf(nil, `{"input_tokens":%d}`, x.call.Request.InputEstimate)}
		x.writer.Header().Set("Dispatch-Estimated", "true")
	}
	x.finish(*result)
}

// cannotCount reports a count that no provider would give. Coding agents count before they call, so they get our
// own estimate rather than an error.
func cannotCount(result *client.Result) bool {
	return result.Reason == "unsupported_api" || result.Status == client.StatusFailed && result.Response == nil
}

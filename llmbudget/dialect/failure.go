package dialect

import (
	"net/http"
	"time"

	"github.com/dispatcher/dispatcher/client"
)

// Kind says what to do about a [Failure].
type Kind string

// The kinds.
const (
	// BadRequest is the caller's fault. Hand it back; the provider is healthy.
	BadRequest Kind = "bad_request"
	// ContextLength is a prompt too long for the model. Only a larger model helps.
	ContextLength Kind = "context_length"
	// Unsupported is a call that this model cannot do. Another may; the provider is healthy.
	Unsupported Kind = "unsupported_request"
	// TooLarge is a call above the provider's whole token limit. Waiting never helps; other calls may go on.
	TooLarge Kind = "too_large"
	// RateLimited calls for a pause of the pool.
	RateLimited Kind = "rate_limited"
	// Ramp is traffic that grew too fast. Pause as for [RateLimited], but learn no limit from it.
	Ramp Kind = "ramp_limited"
	// MoneyGone is spent credit or a spent daily quota. Park the provider.
	MoneyGone Kind = "quota_exhausted"
	// Credential is a key that is refused. Park the provider.
	Credential Kind = "bad_credential"
	// ModelNotFound is a model or path that this provider lacks. Its other models may work.
	ModelNotFound Kind = "model_not_found"
	// Overloaded is a temporary fault that the provider reported. Retry or fail over.
	Overloaded Kind = "overloaded"
	// Timeout is a 408, 409 or 504. Retry or fail over, but keep the charge: the work may have run.
	Timeout Kind = "provider_timeout"
	// Cut is a stream that ended, or could not be read, before it was complete. The work has run.
	Cut Kind = "stream_cut"
	// Invalid is an answer in no known format.
	Invalid Kind = "invalid_answer"
)

var kinds = map[Kind]struct {
	status   int
	sentence string
}{
	BadRequest:    {http.StatusBadRequest, "the provider refused the request: its answer says what to correct"},
	ContextLength: {http.StatusBadRequest, "the prompt is too long for the model: shorten it or use a model with a larger context"},
	Unsupported:   {http.StatusBadRequest, "the model cannot do what the call asks: its answer says what, so leave that out or use another model"},
	TooLarge:      {http.StatusRequestEntityTooLarge, "the call is larger than the provider's whole token limit: shorten the prompt, lower the output cap or raise the limit"},
	RateLimited:   {http.StatusTooManyRequests, "the provider's rate limit was reached: try later, or set rate_limit to the account's real limit"},
	Ramp:          {http.StatusTooManyRequests, "traffic grew faster than the provider allows: try later"},
	MoneyGone:     {http.StatusPaymentRequired, "the provider's credit or quota is spent: add credit or raise the account's limit"},
	Credential:    {http.StatusBadGateway, "the provider refused the key: check its api_key and that key's permissions"},
	ModelNotFound: {http.StatusNotFound, "the provider does not know the model or path: check its model and base_url"},
	Overloaded:    {http.StatusServiceUnavailable, "the provider is overloaded or failing: try later, or add another to the chain"},
	Timeout:       {http.StatusGatewayTimeout, "the provider gave up on the call: try again, or stream long answers"},
	Cut:           {http.StatusBadGateway, "the provider's stream ended before the answer was complete: send the call again"},
	Invalid:       {http.StatusBadGateway, "the provider answered in an unknown format: check its type and base_url"},
}

// Failure is a provider's refusal or fault. All but Body is safe to log: it holds no prompt, answer or key.
type Failure struct {
	Kind Kind
	// Code is a stable snake_case code: the kind, or something finer such as daily_quota_exhausted.
	Code string
	// Message names cause and remedy.
	Message string
	// Status is the provider's HTTP status, which is 200 for a fault inside an answer or stream.
	Status int
	// RetryAfter is the provider's hint, from headers or body, or 0.
	RetryAfter time.Duration
	// NoRetry is set when the provider sent x-should-retry: false.
	NoRetry bool
	// Limit is the token limit that a [TooLarge] answer names, or 0.
	Limit int64
	// CallerStatus and Body are an HTTP answer for the caller, in the caller's dialect. For a [BadRequest],
	// [ContextLength] or [Unsupported] they are the provider's own, less the key. Body may quote the prompt.
	CallerStatus int
	Body         []byte

	cause error
}

func (f *Failure) Error() string { return f.Message }

// Unwrap gives the reader's error behind a [Cut], if any.
func (f *Failure) Unwrap() error { return f.cause }

// fail makes a failure in our own words. An empty code means the kind's.
func (x *Exchange) fail(kind Kind, code string, status int) *Failure {
	if code == "" {
		code = string(kind)
	}
	f := &Failure{Kind: kind, Code: code, Message: kinds[kind].sentence, Status: status, CallerStatus: kinds[kind].status}
	f.Body = ErrorBody(x.caller, f.CallerStatus, code, f.Message)
	return f
}

// object is JSON on its way out.
type object = map[string]any

// ErrorBody writes an error as the vendor of api would with that HTTP status.
func ErrorBody(api client.API, status int, code, message string) []byte {
	return encode(errorObject(api, status, code, message))
}

func errorObject(api client.API, status int, code, message string) object {
	inner := object{"type": errorType(api, status), "code": code, "message": message}
	if anthropicAPI(api) {
		return object{"type": "error", "error": inner}
	}
	inner["param"] = nil
	return object{"error": inner}
}

// ErrorEvent ends a stream that has begun, in a way that the vendor's SDKs report as an error. Send nothing
// after it.
func ErrorEvent(api client.API, code, message string) Event {
	body := errorObject(api, http.StatusBadGateway, code, message)
	switch api {
	case client.APIResponses:
		// The event has its fields at the top, but the SDKs raise only on an error member.
		body["type"], body["code"], body["message"], body["param"] = "error", code, message, nil
	case client.APIMessages:
	default:
		return Event{Data: encode(body)}
	}
	return Event{Name: "error", Data: encode(body)}
}

var anthropicErrorTypes = map[int]string{
	401: "authentication_error", 402: "billing_error", 403: "permission_error", 404: "not_found_error",
	413: "request_too_large", 429: "rate_limit_error", 503: "overloaded_error", 504: "timeout_error",
	529: "overloaded_error",
}

func errorType(api client.API, status int) string {
	switch name, known := anthropicErrorTypes[status]; {
	case known && (anthropicAPI(api) || status == http.StatusTooManyRequests):
		return name
	case status < http.StatusInternalServerError:
		return "invalid_request_error"
	case anthropicAPI(api):
		return "api_error"
	}
	return "server_error"
}

package dialect

import (
	"bytes"
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// MaxErrorBytes is far above any real error. A larger body is classed by its status alone.
	MaxErrorBytes = 1 << 20
	// minSecretBytes spares placeholders such as "none", which also occur as words.
	minSecretBytes = 6
)

// complaint is a provider's error, out of whichever envelope it came in.
type complaint struct {
	// status is the HTTP status, or what the error stands for if it came inside a 200.
	status int
	detail gjson.Result
	// message is as written; text is in lower case.
	message, text string
	// labels are its code, type and the like, in lower case.
	labels []string
	// hinted is set if the headers say when to try again.
	hinted bool
}

func readComplaint(status int, body []byte) complaint {
	c := complaint{status: status}
	if len(body) > MaxErrorBytes || !validJSON(body) {
		return c
	}
	root := gjson.ParseBytes(body)
	if root.IsArray() {
		root = root.Get("0")
	}
	c.detail = root
	for _, path := range []string{"error", "response.error"} {
		if inner := root.Get(path); inner.Type != gjson.Null {
			c.detail = inner
		}
	}
	c.message = cmp.Or(c.detail.Str, c.detail.Get("message").Str, c.detail.Get("detail").String())
	c.text = strings.ToLower(c.message)
	for _, path := range []string{"code", "details.error_code", "status", "type"} {
		if label := c.detail.Get(path).String(); label != "" {
			c.labels = append(c.labels, strings.ToLower(label))
		}
	}
	if status/100 == 2 {
		c.status = c.impliedStatus()
	}
	return c
}

var impliedStatuses = map[string]int{
	"invalid_request_error": 400, "invalid_argument": 400, "invalid_prompt": 400, "context_length_exceeded": 400,
	"content_filter": 400, "content_policy_violation": 400, "image_content_policy_violation": 400,
	"authentication_error": 401, "invalid_api_key": 401, "unauthenticated": 401, "billing_error": 402,
	"permission_error": 403, "permission_denied": 403, "not_found_error": 404, "model_not_found": 404,
	"request_too_large": 413, "rate_limit_error": 429, "rate_limit_exceeded": 429, "resource_exhausted": 429,
	"too_many_requests": 429, "timeout_error": 504, "deadline_exceeded": 504,
}

func (c complaint) impliedStatus() int {
	for _, label := range c.labels {
		if status, err := strconv.Atoi(label); err == nil && status >= 400 && status < 600 {
			return status
		}
		if status, known := impliedStatuses[label]; known {
			return status
		}
		if strings.Contains(label, "image") {
			return http.StatusBadRequest
		}
	}
	return http.StatusInternalServerError
}

func (c complaint) is(labels ...string) bool {
	return slices.ContainsFunc(labels, func(label string) bool { return slices.Contains(c.labels, label) })
}

func (c complaint) says(phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(c.text, phrase) })
}

// quotes reports whether the text may repeat something of the request. Such a text must not park a provider
// for everybody, whatever it says.
func (c complaint) quotes() bool { return c.says(": ", "'", `"`, "`") }

func (c complaint) classify() (Kind, string) {
	switch {
	case c.is("insufficient_quota", "credit_balance_exhausted", "organization_spend_limit_exceeded",
		"project_spend_limit_exceeded", "organization_usage_limit_exceeded", "billing_hard_limit_reached",
		"enforced_spend_limit_reached", "billing_error"):
		return MoneyGone, ""
	case c.is("slow_down"):
		return Ramp, ""
	case c.beyondTheModel():
		return Unsupported, ""
	case c.is("model_not_found", "deploymentnotfound"):
		return ModelNotFound, ""
	}
	switch c.status {
	case http.StatusTooManyRequests:
		return c.classifyRateLimit()
	case http.StatusPaymentRequired:
		if c.hinted && c.detail.Get("metadata.limit_source").Str == "openrouter_in_flight_budget" {
			return RateLimited, ""
		}
		return MoneyGone, ""
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired:
		if c.detail.Get("metadata.reasons").Exists() || c.detail.Get("metadata.flagged_input").Exists() ||
			c.says("moderation", "input was flagged") {
			return BadRequest, "content_refused"
		}
		return Credential, ""
	case http.StatusNotFound, http.StatusMethodNotAllowed:
		if c.says("response with id", "previous response", "item with id", "file not found", "no such file",
			"conversation", "container", "vector store") {
			return BadRequest, "not_found"
		}
		return ModelNotFound, ""
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusGatewayTimeout, 524:
		return Timeout, ""
	case http.StatusRequestEntityTooLarge:
		if c.is("rate_limit_exceeded") {
			return TooLarge, ""
		}
		return BadRequest, "request_too_large"
	}
	switch c.status / 100 {
	case 4:
		return c.classifyRefusal()
	case 5:
		return Overloaded, ""
	}
	return Invalid, ""
}

// beyondTheModel tells a call that one model cannot do from a refused key or a missing model, which have the same
// statuses. One agent's call must not park a provider for all.
func (c complaint) beyondTheModel() bool {
	return (c.status == http.StatusForbidden || c.status == http.StatusNotFound) && c.says("no endpoints found that",
		"only supported in v1/", "not supported in the v1/", "not allowed to generate embeddings", "not allowed to sample")
}

var zeroLimit = regexp.MustCompile(`limit: 0\b`)

func (c complaint) classifyRateLimit() (Kind, string) {
	for _, violation := range c.detail.Get("details.#.violations|@flatten").Array() {
		if strings.Contains(violation.Get("quotaId").Str, "PerDay") || violation.Get("quotaValue").String() == "0" {
			return MoneyGone, "daily_quota_exhausted"
		}
	}
	switch {
	case zeroLimit.MatchString(c.text):
		return MoneyGone, "daily_quota_exhausted"
	case strings.HasPrefix(c.text, "request too large"):
		return TooLarge, ""
	}
	return RateLimited, ""
}

func (c complaint) classifyRefusal() (Kind, string) {
	switch {
	case c.is("context_length_exceeded"), c.says("prompt is too long", "maximum context length", "input token count",
		"exceeds the context window", "exceed context limit"):
		return ContextLength, ""
	case c.is("content_filter", "content_policy_violation"):
		return BadRequest, "content_refused"
	case c.quotes():
	case c.says("specified") && c.says("usage limits"), c.says("credit balance is too low"):
		return MoneyGone, ""
	case c.says("api key not valid", "api key expired", "pass a valid api key"):
		return Credential, ""
	case c.says("is not a valid model id"):
		return ModelNotFound, ""
	}
	return BadRequest, ""
}

var (
	namedLimit = regexp.MustCompile(`limit:? ([\d,]+)`)
	namedWait  = regexp.MustCompile(`(?:try again in|retry in|retry after) ((?:[\d.]+(?:ms|h|m|s))+|\d+ second)`)
)

// wait is the hint in the body, or 0.
func (c complaint) wait() time.Duration {
	hint := c.detail.Get("details.#.retryDelay|0").Str
	if match := namedWait.FindStringSubmatch(c.text); hint == "" && match != nil {
		hint = strings.Replace(match[1], " second", "s", 1)
	}
	return readDuration(hint, time.Second)
}

// refusal classifies an error, whether it came with its own status or inside a 200.
func (x *Exchange) refusal(status int, header http.Header, body []byte, now time.Time) *Failure {
	c, wait := readComplaint(status, body), retryAfter(header, now)
	c.hinted = first(header, "Retry-After") != "" || wait > 0
	kind, code := c.classify()
	if kind == ModelNotFound && x.byID {
		kind, code = BadRequest, "not_found"
	}
	if wait == 0 && kind != BadRequest {
		wait = c.wait()
	}
	// Azure's way to say that a call can never fit is to ask for a wait of exactly one day.
	if kind == RateLimited && wait == 24*time.Hour && x.Header["Api-Key"] != nil {
		kind = TooLarge
	}
	f := x.fail(kind, code, status)
	f.RetryAfter, f.NoRetry = wait, strings.EqualFold(first(header, "X-Should-Retry"), "false")
	switch kind {
	case TooLarge:
		f.RetryAfter = 0
		if match := namedLimit.FindStringSubmatch(c.text); match != nil {
			f.Limit, _ = readCount(strings.ReplaceAll(match[1], ",", ""))
		}
	case BadRequest, ContextLength, Unsupported:
		f.CallerStatus, f.Body = c.status, x.redact(x.handBack(c, f, body))
	}
	return f
}

// handBack is the provider's own error if the caller can read it, and otherwise its message in the caller's envelope.
func (x *Exchange) handBack(c complaint, f *Failure, body []byte) []byte {
	if !x.Translated() && c.status == f.Status && c.detail.Exists() {
		return body
	}
	code, message := f.Code, cmp.Or(c.message, f.Message)
	if f.Kind == ContextLength {
		// Clients shorten their history when they see the vendor's own code or wording.
		code = "context_length_exceeded"
		if anthropicAPI(x.caller) && !c.says("prompt is too long") {
			message = "prompt is too long: " + message
		}
	}
	return ErrorBody(x.caller, c.status, code, message)
}

func (x *Exchange) redact(body []byte) []byte {
	if len(x.key) < minSecretBytes {
		return bytes.Clone(body)
	}
	quoted := encode(x.key)
	for _, form := range []string{x.key, string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(x.key, "/", `\/`)} {
		body = bytes.ReplaceAll(body, []byte(form), []byte("[redacted]"))
	}
	return body
}

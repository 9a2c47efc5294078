package fakellm

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// ledger is an exact sliding window. It shares no code with the gateway's, which it is there to check.
type ledger struct {
	limit, sum, peak int64
	span             time.Duration
	// idle is set when nobody will ask what it holds.
	idle    bool
	entries []*entry
}

type entry struct {
	at      time.Time
	amount  int64
	expired bool
}

func (l *ledger) expire(now time.Time) {
	for len(l.entries) > 0 && now.Sub(l.entries[0].at) >= l.span {
		l.sum -= l.entries[0].amount
		l.entries[0].expired = true
		l.entries = l.entries[1:]
	}
}

func (l *ledger) add(now time.Time, amount int64) *entry {
	if l.idle {
		return nil
	}
	l.expire(now)
	e := &entry{at: now}
	l.entries = append(l.entries, e)
	l.adjust(e, amount)
	return e
}

func (l *ledger) adjust(e *entry, by int64) {
	if e != nil && !e.expired {
		e.amount += by
		l.sum += by
		l.peak = max(l.peak, l.sum)
	}
}

// wait is how long until amount fits or the window is empty.
func (l *ledger) wait(now time.Time, amount int64) (wait time.Duration) {
	if l.limit == 0 {
		return 0
	}
	l.expire(now)
	left := l.sum
	for _, e := range l.entries {
		if left+amount <= l.limit {
			break
		}
		left, wait = left-e.amount, e.at.Add(l.span).Sub(now)
	}
	return wait
}

type limits struct {
	requests, tokens, input, output ledger
	sliceRequests, sliceTokens      ledger
	concurrency                     int
}

func newLimits(c Config) limits {
	whole := func(limit int64) ledger { return ledger{limit: limit, span: c.Window, idle: c.Forget && limit == 0} }
	slice := func(limit int64) ledger { return ledger{limit: limit, span: c.Slice, idle: limit == 0} }
	return limits{
		requests: whole(c.RPM), tokens: whole(c.TPM), input: whole(c.InputTPM), output: whole(c.OutputTPM),
		sliceRequests: slice(c.SliceRequests), sliceTokens: slice(c.SliceTokens), concurrency: c.Concurrency,
	}
}

// charge returns the entry in the token window, for settling.
func (l *limits) charge(now time.Time, requests, input, reserved int64) *entry {
	l.requests.add(now, requests)
	l.sliceRequests.add(now, requests)
	l.input.add(now, input)
	l.sliceTokens.add(now, input+reserved)
	return l.tokens.add(now, input+reserved)
}

// check gives the refusal that a call has earned, if any, and how long it should wait.
func (l *limits) check(now time.Time, model string, input, reserved int64) (message string, wait time.Duration) {
	for _, need := range []struct {
		ledger *ledger
		amount int64
		unit   string
	}{
		{&l.tokens, input + reserved, "tokens per min (TPM)"},
		{&l.input, input, "input tokens per min (ITPM)"},
		{&l.output, 1, "output tokens per min (OTPM)"},
		{&l.requests, 1, "requests per min (RPM)"},
		{&l.sliceRequests, 1, "requests per min (RPM)"},
		{&l.sliceTokens, input + reserved, "tokens per min (TPM)"},
	} {
		limit := need.ledger.limit
		if limit > 0 && need.amount > limit && need.ledger != &l.sliceTokens {
			return fmt.Sprintf("Request too large for %s on %s: Limit %d, Requested %d.", model, need.unit, limit, need.amount), 0
		}
		if longer := need.ledger.wait(now, need.amount); longer > wait {
			message, wait = fmt.Sprintf("Rate limit reached for %s on %s.", model, need.unit), longer
		}
	}
	return message, wait
}

func (l *limits) describe(header http.Header, now time.Time, anthropic bool) {
	for _, gauge := range []struct {
		name string
		*ledger
	}{{"Requests", &l.requests}, {"Tokens", &l.tokens}, {"Input-Tokens", &l.input}, {"Output-Tokens", &l.output}} {
		if gauge.limit == 0 {
			continue
		}
		gauge.expire(now)
		remaining, full := max(0, gauge.limit-gauge.sum), now
		if count := len(gauge.entries); count > 0 {
			full = gauge.entries[count-1].at.Add(gauge.span)
		}
		if !anthropic {
			header.Set("X-Ratelimit-Limit-"+gauge.name, strconv.FormatInt(gauge.limit, 10))
			header.Set("X-Ratelimit-Remaining-"+gauge.name, strconv.FormatInt(remaining, 10))
			header.Set("X-Ratelimit-Reset-"+gauge.name, full.Sub(now).Round(time.Millisecond).String())
			continue
		}
		if gauge.name != "Requests" {
			remaining = (remaining + 500) / 1000 * 1000
		}
		prefix := "Anthropic-Ratelimit-" + gauge.name
		header.Set(prefix+"-Limit", strconv.FormatInt(gauge.limit, 10))
		header.Set(prefix+"-Remaining", strconv.FormatInt(remaining, 10))
		header.Set(prefix+"-Reset", full.Add(time.Second-1).UTC().Format(time.RFC3339))
	}
}

func hint(header http.Header, wait time.Duration, anthropic bool) {
	header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	if !anthropic {
		header.Set("Retry-After-Ms", strconv.FormatInt(wait.Milliseconds()+1, 10))
	}
}

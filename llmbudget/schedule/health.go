package schedule

import (
	"cmp"
	"time"

	"github.com/dispatcher/dispatcher/llmbudget/dialect"
)

// State is whether a provider takes calls.
type State string

// The states.
const (
	Ready State = "ready"
	// Failing is passed over while the chain has another provider.
	Failing State = "failing"
	// Stopped gave answers in an unknown format. Parked refused the key or the model, or has no credit.
	// Neither gets any call but a probe.
	Stopped State = "stopped"
	Parked  State = "parked"
	// Paused is by an operator; Throttled is by the provider's own 429.
	Paused    State = "paused"
	Throttled State = "throttled"
)

const (
	failingAfter = 5
	stoppedAfter = 3
	// lastResortGap spaces new calls to a failing provider when they have no other. An outage then fails a few
	// of a long queue, not all of it.
	lastResortGap = time.Second
	// unconfirmedRest is longer than a failing provider's first rest, because a probe that is lost costs a call.
	unconfirmedRest = 10 * time.Second
)

// rests bound the time between probes, which doubles with each that fails.
var rests = map[State]struct{ first, longest time.Duration }{
	Failing: {2 * time.Second, 20 * time.Second},
	Stopped: {5 * time.Second, time.Minute},
	Parked:  {time.Minute, 15 * time.Minute},
}

// Trouble is why a provider is not [Ready]. A park is stored in this form.
type Trouble struct {
	// Reason is a stable code; Detail names cause and remedy.
	Reason string    `json:"reason,omitempty"`
	Detail string    `json:"detail,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// ProbeAt is when one call is let through to see whether it works again.
	ProbeAt time.Time `json:"probeAt,omitzero"`
}

// health is a circuit breaker. The zero value is ready.
type health struct {
	Trouble
	state             State
	failures, invalid int
	rest              time.Duration
	probes            int
	lastProbe         time.Time
}

func (h *health) well() bool { return h.state == "" }

// closed reports whether a call should neither go here nor wait for it.
func (h *health) closed(now time.Time) bool {
	return (h.state == Stopped || h.state == Parked) && now.Before(h.ProbeAt)
}

// admits reports whether a call may go now. A call that has failed here and has nowhere else to go is spaced by
// its own backoff.
func (h *health) admits(now time.Time, sp *spot) bool {
	if h.well() || h.probes == 0 && !now.Before(h.ProbeAt) {
		return true
	}
	return h.state == Failing && (sp.Failures > 0 || now.Sub(h.lastProbe) >= lastResortGap) && sp.lastResort()
}

// opensAt is the next time at which admits may change its mind.
func (h *health) opensAt(now time.Time) (at time.Time) {
	if h.well() {
		return at
	}
	for _, candidate := range [...]time.Time{h.ProbeAt, h.lastProbe.Add(lastResortGap)} {
		if candidate.After(now) {
			at = earlier(at, candidate)
		}
	}
	return at
}

// worked takes a good answer to a call that began at started, and reports whether that ends some trouble.
func (h *health) worked(started time.Time) (recovered bool) {
	h.failures, h.invalid = 0, 0
	if h.well() || h.state != Failing && started.Before(h.Since) {
		return false
	}
	*h = health{probes: h.probes}
	return true
}

// failed takes a fault, and reports whether the state has changed.
func (h *health) failed(now, started time.Time, report *Report) (changed bool) {
	state, least := h.judge(report)
	if state == "" {
		return false
	}
	if changed = state != h.state; changed {
		h.state, h.Since, h.rest = state, now, rests[state].first
	} else if started.Before(h.Since) {
		return false
	} else if !started.Before(h.ProbeAt) {
		h.rest = min(2*h.rest, rests[state].longest)
	}
	if changed || state == Failing {
		h.Reason, h.Detail = cmp.Or(report.Code, string(report.Outcome)), report.Message
	}
	h.ProbeAt = now.Add(max(h.rest, least))
	return changed
}

// judge gives the state that a fault leads to, and the least time before a probe.
func (h *health) judge(report *Report) (State, time.Duration) {
	switch report.Outcome {
	case dialect.Credential, dialect.MoneyGone, dialect.ModelNotFound:
		return Parked, min(report.RetryAfter, 24*time.Hour)
	case dialect.Invalid:
		if h.invalid++; h.invalid >= stoppedAfter && h.state != Parked {
			return Stopped, 0
		}
	case Unconfirmed:
		return cmp.Or(h.state, Failing), unconfirmedRest
	default:
		if h.failures++; h.failures >= failingAfter {
			return cmp.Or(h.state, Failing), 0
		}
	}
	return h.state, 0
}

// worse is the health that decides whether the route takes calls.
func (r *route) worse() *health {
	if r.health.well() || r.provider.health.state == Parked {
		return &r.provider.health
	}
	return &r.health
}

// lastResort reports whether no other provider of the call is well.
func (sp *spot) lastResort() bool {
	for i := range sp.call.spots {
		if other := &sp.call.spots[i]; other != sp && other.node.Queued() && other.route.worse().well() {
			return false
		}
	}
	return true
}

// earlier treats the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

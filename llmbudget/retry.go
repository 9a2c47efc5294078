package llmbudget

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/llmbudget/dialect"
	"github.com/dispatcher/dispatcher/llmbudget/schedule"
)

const (
	firstBackoff, maxBackoff = 400 * time.Millisecond, 30 * time.Second
	// maxThrottled bounds the 429s of one call. They use up no retry: waiting them out is the dispatcher's job.
	// After trustedHints of them the call backs off too, or hints of a few milliseconds would use up all in a second.
	maxThrottled, trustedHints = 32, 8
)

// tried is what the call has met at a provider, which the scheduler goes by.
func (r *run) tried(provider string) *schedule.Tried {
	ask := &r.petition.Ask
	i := slices.IndexFunc(ask.Tried, func(t schedule.Tried) bool { return t.Provider == provider })
	if i < 0 {
		i, ask.Tried = len(ask.Tried), append(ask.Tried, schedule.Tried{Provider: provider})
	}
	return &ask.Tried[i]
}

// goOn notes a failed attempt that the caller has seen nothing of, and reports whether another may follow.
func (r *run) goOn(provider *config.Provider, failure *dialect.Failure) bool {
	tried, now := r.tried(provider.Name), time.Now()
	switch failure.Kind {
	case dialect.BadRequest, dialect.ContextLength:
		return false
	case schedule.Unconfirmed:
		tried.Done = true
		return provider.OnUnconfirmed == config.UnconfirmedFailover && r.petition.Class != schedule.Background
	case dialect.RateLimited, dialect.Ramp:
		wait := failure.RetryAfter
		if r.throttled++; r.throttled > trustedHints {
			wait = max(wait, backoff(r.throttled-trustedHints-1))
		}
		tried.NotBefore, tried.Done = now.Add(wait), r.throttled >= maxThrottled
	case dialect.Overloaded, dialect.Timeout, schedule.Unreachable:
		if tried.Failures > 0 {
			r.retries++
		}
		tried.NotBefore = now.Add(max(failure.RetryAfter, backoff(r.retries)))
		tried.Failures++
		r.spendRetries(now)
	default:
		tried.Done = true
	}
	tried.Done = tried.Done || failure.NoRetry || r.petition.API == dialect.APICountTokens
	return true
}

func leastBackoff(earlier int) time.Duration {
	return min(firstBackoff<<min(earlier, 10), maxBackoff) / 2
}

func backoff(earlier int) time.Duration { return leastBackoff(earlier) + rand.N(leastBackoff(earlier)) }

// spendRetries counts and paces retries over the whole chain, so that a longer chain does not use them up sooner.
// A provider that has failed is ruled out once the call has had as many as that provider allows.
func (r *run) spendRetries(now time.Time) {
	soonest := now.Add(leastBackoff(r.retries))
	for i := range r.petition.Tried {
		tried := &r.petition.Tried[i]
		if tried.Failures == 0 {
			continue
		}
		provider := r.gateway.provider(tried.Provider)
		tried.Done = tried.Done || provider == nil || r.retries >= provider.Retries
		if tried.NotBefore.Before(soonest) {
			tried.NotBefore = soonest
		}
	}
}

package router

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
)

const (
	// historyLag is how long a post may take to show in a platform's history. Only after it is "not there" believed.
	historyLag = 3 * time.Second
	// A look-up is given up after so long if the platform answers badly, asks us to wait, or the process that
	// made the request stays frozen. While the platform cannot be reached at all, it goes on.
	lookWhileFailing = time.Minute
	lookWhileLimited = 10 * time.Minute
	lookWhileFrozen  = 15 * time.Second

	// maxResends bounds what on_unconfirmed: resend may duplicate.
	maxResends = 2
	// hopelessAfter is how long the requests for one message may vanish while the platform takes others.
	hopelessAfter = time.Hour
	// maxCautiousFailures is when a lane stops trusting the probe and risks a message: after about ten minutes.
	maxCautiousFailures = 30
)

// notYet is a look-up that found nothing, too early to be sure.
const notYet channels.Kind = "not_yet"

// lookUp asks the platform about a request whose outcome is unknown.
func (f *flight) lookUp() channels.Outcome {
	r, j := f.router, f.job
	finder, able := f.channel.adapter.(channels.Finder)
	if !able || f.post.Edit != "" {
		return channels.Outcome{Kind: channels.Unknown}
	}
	ctx, cancel := context.WithTimeout(r.ctx, requestTimeout)
	defer cancel()
	if j.Process != r.options.Process && r.options.Frozen(ctx, j.Process) {
		j.failedAt = time.Now()
	}
	asked := time.Now()
	outcome := finder.Find(ctx, f.post, j.Sending)
	if outcome.Kind == channels.Absent && asked.Sub(j.failedAt) < historyLag {
		outcome.Kind = notYet
	}
	// An outage is waited out, but a lane does not stand still for long when only the history is broken.
	if outcome.Kind == channels.Unreachable {
		if _, down := f.probe(); !down {
			outcome.Kind = channels.Unavailable
		}
	}
	return outcome
}

// probe checks, without posting, whether the platform is well again. Otherwise an outage that answers 502 would
// turn one message after another into an unknown outcome.
func (f *flight) probe() (outcome channels.Outcome, down bool) {
	ctx, cancel := context.WithTimeout(f.router.ctx, requestTimeout)
	defer cancel()
	failure, _ := errors.AsType[*channels.Failure](f.channel.adapter.Verify(ctx, ""))
	if failure != nil && (failure.Kind == channels.Unknown || failure.Kind == channels.Unreachable || failure.Kind == channels.Unavailable) {
		return channels.Outcome{Kind: stillDown, Detail: failure.Detail}, true
	}
	return outcome, false
}

// doubt follows a request that was written and not answered.
func (f *flight) doubt(now time.Time, outcome channels.Outcome) {
	f.lane.account.doubtful = true
	f.lane.backOff(now, outcome.Detail)
	if _, able := f.channel.adapter.(channels.Finder); able && f.post.Edit == "" {
		f.job.failedAt = now
		return
	}
	f.giveUp(outcome.Detail)
}

// landLookUp acts on what the platform said about a request in doubt.
func (f *flight) landLookUp(now time.Time, outcome channels.Outcome) {
	j, l := f.job, f.lane
	if j.lookingSince.IsZero() {
		j.lookingSince = now
	}
	j.looks++
	looking := now.Sub(j.lookingSince)
	lookAgain := func(limit, wait time.Duration) {
		if looking > limit || f.item.peekExtra().verdict != nil && outcome.Kind != notYet {
			f.giveUp(outcome.Detail)
			return
		}
		l.notBefore, l.limited = latest(l.notBefore, now.Add(wait)), false
	}
	switch outcome.Kind {
	case channels.Sent:
		f.record(now, "found", "The post was found in the chat's history.")
		f.advance(now, outcome)
	case channels.Absent:
		f.record(now, string(channels.Absent), "The chat's history shows that it was not posted.")
		j.endDoubt()
		if j.Vanished.IsZero() {
			j.Vanished = now
		}
		if l.account.lastSent.Sub(j.Vanished) > hopelessAfter {
			f.end(client.Result{Status: client.StatusFailed, Reason: "out_of_attempts", Error: "For an hour the platform posted others, " +
				"but took this message without answering or posting it. Check its content, then replay the dead letter."})
		}
	case notYet:
		lookAgain(lookWhileFrozen, max(historyLag-now.Sub(j.failedAt), firstBackoff))
	case channels.Wait:
		lookAgain(lookWhileLimited, outcome.RetryAfter)
	case channels.Unreachable:
		lookAgain(forever, backoff(j.looks, firstBackoff, maxBackoff))
	case channels.Unavailable:
		lookAgain(lookWhileFailing, backoff(j.looks, firstBackoff, maxBackoff))
	default:
		f.giveUp(outcome.Detail)
	}
}

// giveUp ends the doubt without knowing.
func (f *flight) giveUp(detail string) {
	j := f.job
	if last := len(j.Attempts) - 1; last < 0 || j.Attempts[last].At.Before(j.Sending) {
		f.record(j.Sending, string(channels.Unknown), "The dispatcher stopped before the answer came.")
	}
	j.endDoubt()
	switch {
	case f.post.Edit != "": // repeating an edit is harmless, but what the post shows is no longer known
		f.setPost(time.Now(), shownPost{ID: f.post.Edit})
	case f.channel != nil && f.channel.OnUnconfirmed == config.UnconfirmedResend && j.Resends < maxResends:
		j.Resends++
	default:
		f.end(unconfirmed(detail))
	}
}

func unconfirmed(detail string) client.Result {
	if detail != "" {
		detail = " (" + strings.TrimSuffix(detail, ".") + ")"
	}
	return client.Result{Status: client.StatusUnconfirmed, Reason: "outcome_unknown", Error: "The request was sent, no usable " +
		"answer came, and the chat could not be checked" + detail + ". Look in the chat, and replay the dead letter if it is missing."}
}

// endDoubt notes that no request is in doubt any more.
func (j *job) endDoubt() {
	j.Sending, j.Process, j.lookingSince, j.looks = time.Time{}, "", time.Time{}, 0
}

package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/pause"
)

// count writes a number that is not negative with commas between its thousands.
func count[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// tally is a count in a table, where a zero should not draw the eye.
func tally[N int | int64](n N) span {
	if n == 0 {
		return dim("0")
	}
	return plain(count(n))
}

// counted is a count with a noun whose plural adds an s.
func counted[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
}

// lasting writes a duration in its two largest units.
func lasting(d time.Duration) string {
	if d < time.Second {
		return "<1s"
	}
	seconds := int64(d.Round(time.Second).Seconds())
	units := []struct {
		name    string
		seconds int64
	}{{"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}}
	for i, unit := range units[:3] {
		if next := units[i+1]; seconds >= unit.seconds {
			text := fmt.Sprintf("%d%s", seconds/unit.seconds, unit.name)
			if rest := seconds % unit.seconds / next.seconds; rest > 0 {
				text += fmt.Sprintf("%d%s", rest, next.name)
			}
			return text
		}
	}
	return fmt.Sprintf("%ds", seconds)
}

// age is "" for no time at all.
func age(now, at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return lasting(now.Sub(at))
}

// relative is "in 5m" or "5m ago", and "" for no time at all.
func relative(now, at time.Time) string {
	switch {
	case at.IsZero():
		return ""
	case at.After(now):
		return "in " + lasting(at.Sub(now))
	default:
		return lasting(now.Sub(at)) + " ago"
	}
}

// moment is the local time with how far off it is, and "" for no time at all.
func moment(now, at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.Local().Format("2006-01-02 15:04:05 MST") + " (" + relative(now, at) + ")"
}

// state colours a state or status by how much it should worry.
func state[S ~string](code S) span {
	switch code {
	case "ok", "ready", "sending", "in_flight", "delivered", "completed":
		return good(string(code))
	case "bad_credential", "bad_destination", "parked", "stopped", "halted", "failed", "rejected", "expired", "unconfirmed":
		return bad(string(code))
	case "paced", "behind", "cancelled", "starting", "queued":
		return plain(string(code))
	default:
		return warning(string(code))
	}
}

func describePause(now time.Time, p pause.Pause) string {
	text := "by " + p.By + ", " + relative(now, p.At)
	if !p.Until.IsZero() {
		text += ", ends " + relative(now, p.Until)
	}
	if p.Reason != "" {
		text += ": " + p.Reason
	}
	return text
}

// scopeArguments are how pause and resume name a scope.
func scopeArguments(scope pause.Scope) string {
	if scope.Kind == pause.KindChannel {
		return scope.Name
	}
	return strings.TrimSpace("--" + string(scope.Kind) + " " + scope.Name)
}

// shellWord quotes a ref, whose id an agent chose, for a command that an operator may paste.
func shellWord(ref string) string {
	if !strings.ContainsFunc(ref, func(r rune) bool { return r != '/' && r != '.' && !client.ValidName(string(r)) }) {
		return ref
	}
	return "'" + strings.ReplaceAll(ref, "'", `'\''`) + "'"
}

package broker

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// thinnedLog passes on what NATS has to say, at a rate that a misbehaving client cannot raise.
// It implements the server's Logger.
type thinnedLog struct {
	log     *slog.Logger
	allowed *rate.Limiter
	skipped atomic.Int64
	// fatal keeps the reason why the server could not start: it has no other way to say.
	fatal atomic.Pointer[string]
	// writeError keeps the first report of a write that failed, and writeFailed is signalled with it.
	writeError  atomic.Pointer[string]
	writeFailed chan struct{}
}

func newThinnedLog(log *slog.Logger) *thinnedLog {
	return &thinnedLog{log: log, allowed: rate.NewLimiter(1, 20), writeFailed: make(chan struct{}, 1)}
}

func (l *thinnedLog) write(level slog.Level, format string, args []any) {
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	if level > slog.LevelDebug && !l.allowed.Allow() {
		l.skipped.Add(1)
		return
	}
	attrs := []slog.Attr{slog.String("detail", withoutInput(fmt.Sprintf(format, args...)))}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		attrs = append(attrs, slog.Int64("skipped", skipped))
	}
	l.log.LogAttrs(context.Background(), level, "NATS reports", attrs...)
}

// withoutInput cuts a line where it starts to quote a client, who may have sent a message or a token there.
func withoutInput(line string) string {
	for _, mark := range []string{"parser ERROR", "Parse Error", "Bad or Missing", "authentication error"} {
		if at := strings.Index(line, mark); at >= 0 {
			return line[:at+len(mark)]
		}
	}
	return line
}

func (l *thinnedLog) Noticef(format string, args ...any) { l.write(slog.LevelDebug, format, args) }
func (l *thinnedLog) Warnf(format string, args ...any)   { l.write(slog.LevelWarn, format, args) }
func (l *thinnedLog) Debugf(string, ...any)              {}
func (l *thinnedLog) Tracef(string, ...any)              {}

// Errorf is how the server tells of a write that failed, before it answers that write. Only the format is
// searched, since the arguments may quote a client.
func (l *thinnedLog) Errorf(format string, args ...any) {
	if strings.Contains(strings.ToLower(format), "critical write error") && l.writeError.CompareAndSwap(nil, new(fmt.Sprintf(format, args...))) {
		select {
		case l.writeFailed <- struct{}{}:
		default:
		}
	}
	l.write(slog.LevelWarn, format, args)
}

func (l *thinnedLog) Fatalf(format string, args ...any) {
	l.fatal.Store(new(fmt.Sprintf(format, args...)))
}

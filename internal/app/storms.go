package app

import (
	"context"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/access"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/notice"
	"github.com/dispatcher/dispatcher/storm"
	"github.com/dispatcher/dispatcher/storm/hooks"
)

// routeHooks runs once for each listener.
func (a *App) routeHooks(mux *http.ServeMux) { mux.Handle(hooks.Path, access.Hooks(a.hooks)) }

// storms is the term's loop guard, coalescer and notifier.
type storms struct {
	*storm.Storm
	notices *storm.Notices
}

// openStorms runs once the term has its ledger, pauses and router.
func (a *App) openStorms(t *term) (_ *storms, err error) {
	s := &storms{notices: storm.NewNotices()}
	s.Storm, err = storm.New(storm.Options{
		Ledger: t.ledger, Config: a.Config(), Pauses: t.pauses, Router: t.router, Notices: s.notices, Log: a.log,
	})
	return s, err
}

// run waits for ready, so that what was held or folded before a restart is so again before anything falls due.
func (s *storms) run(ctx context.Context, ready <-chan struct{}) error {
	select {
	case <-ctx.Done():
		return nil
	case <-ready:
		return s.Run(ctx)
	}
}

func (s *storms) notify(n notice.Notice) { s.notices.Notify(n) }

func (s *storms) observe(result client.Result) { s.notices.OnResult(result) }

func (s *storms) reload(next *config.Config) { s.Reload(next) }

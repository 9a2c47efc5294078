package app

import (
	"context"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/notice"
	"github.com/dispatcher/dispatcher/router"
)

// hookDoor is the process's webhook endpoint.
type hookDoor struct{}

// openHookDoor runs once the store exists.
func (a *App) openHookDoor() error { a.hooks = &hookDoor{}; return nil }

// routeHooks runs once for each listener.
func (a *App) routeHooks(*http.ServeMux) {}

// closeHookDoor runs after HTTP has stopped, also when the start failed before openHookDoor.
func (a *App) closeHookDoor() {}

// storms is the term's loop guard, coalescer and notifier.
type storms struct{ router *router.Router }

// openStorms runs once the term has its ledger, pauses and router.
func (a *App) openStorms(t *term) (*storms, error) { return &storms{router: t.router}, nil }

func (s *storms) Message(arrival ledger.Arrival, message *client.Message) {
	s.router.Add(arrival.Ticket, message)
}

func (s *storms) Rejected(ledger.Arrival, *client.Message) {}

// run lasts until ctx ends; ready closes once the intake has been read. At a clean stop, what it commits before it
// returns is stored.
func (s *storms) run(context.Context, <-chan struct{}) error { return nil }

func (s *storms) notify(notice.Notice) {}

func (s *storms) observe(client.Result) {}

func (s *storms) reload(*config.Config) {}

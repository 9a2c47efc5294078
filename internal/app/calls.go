package app

import (
	"context"
	"net/http"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/llmbudget"
	"github.com/dispatcher/dispatcher/llmbudget/endpoint"
)

// callDoor is the process's LLM endpoint.
type callDoor = endpoint.Endpoint

// openCallDoor runs once the store and lease exist.
func (a *App) openCallDoor() error {
	gateway, err := llmbudget.NewGateway(a.serving, a.store, a.Config)
	if err == nil {
		a.calls = &callDoor{Gateway: gateway, Store: a.store, Access: a.access, Config: a.Config}
	}
	return err
}

func (a *App) routeCalls(mux *http.ServeMux) { a.calls.Route(mux) }

// closeCallDoor runs after HTTP and the term have stopped, also when the start failed before openCallDoor.
func (a *App) closeCallDoor() {
	if a.calls != nil {
		a.calls.Gateway.Close()
	}
}

// calls is the term's LLM service.
type calls struct{ *llmbudget.Service }

// openCalls runs once the term has its ledger, pauses, router and storms.
func (a *App) openCalls(t *term) (*calls, error) {
	service, err := llmbudget.New(llmbudget.Options{
		Gateway: a.calls.Gateway, Ledger: t.ledger, Config: a.Config(), Pauses: t.pauses, Guard: t.storms,
		Notify: t.storms.notify, Log: a.log, MayStart: t.lease.Valid,
	})
	return &calls{service}, err
}

// start runs once the intake has been read to its end.
func (c *calls) start() { c.Start() }

func (c *calls) reload(next *config.Config) { c.Reload(next) }

// drain runs at a clean stop, while HTTP is shutting down. The ledger is closed, with what it was given, after it.
func (c *calls) drain(ctx context.Context) { c.Drain(ctx) }

// wait runs after the ledger has stopped.
func (c *calls) wait() { c.Wait() }

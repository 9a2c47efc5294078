package app

import (
	"context"
	"net/http"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
)

// callDoor is the process's LLM endpoint.
type callDoor struct{}

// openCallDoor runs once the store and lease exist.
func (a *App) openCallDoor() error { a.calls = &callDoor{}; return nil }

func (a *App) routeCalls(*http.ServeMux) {}

// closeCallDoor runs after HTTP and the term have stopped, also when the start failed before openCallDoor.
func (a *App) closeCallDoor() {}

// calls is the term's LLM service.
type calls struct{ ledger *ledger.Ledger }

// openCalls runs once the term has its ledger, pauses, router and storms.
func (a *App) openCalls(t *term) (*calls, error) { return &calls{ledger: t.ledger}, nil }

func (c *calls) Admit(arrival ledger.Arrival, _ *client.Call) {
	c.ledger.Commit(ledger.Finish(arrival.Ticket, client.Result{Status: client.StatusRejected, Reason: "unknown_model", Error: "No provider is configured."}))
}

// start runs once the intake has been read to its end.
func (c *calls) start() {}

func (c *calls) reload(*config.Config) {}

// drain runs at a clean stop, while HTTP is shutting down. The ledger is closed, with what it was given, after it.
func (c *calls) drain(context.Context) {}

// wait runs after the ledger has stopped.
func (c *calls) wait() {}

package app

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/httpsend"
	"github.com/dispatcher/dispatcher/internal/metrics"
	"github.com/dispatcher/dispatcher/internal/operator"
)

// operations is what the process keeps for operators.
type operations struct {
	tally operator.Tally
	// service is nil on a standby.
	service atomic.Pointer[operator.Service]
}

// operate answers operators until ctx ends. It starts before the term is ready.
func (a *App) operate(ctx context.Context, t *term) error {
	service := &operator.Service{
		Process: a.lease.Self().ID, Version: a.options.Version, Since: time.Now(), Holding: t.lease.Valid, Ready: t.ready,
		Config: a.Config, Fleet: fleet{a}, Ledger: t.ledger, Pauses: t.pauses, Intake: t.intake, Router: t.router,
		Calls: t.calls.Service, Storm: t.storms.Storm, Tally: &a.operations.tally, Log: a.log,
	}
	a.operations.service.Store(service)
	defer a.operations.service.Store(nil)
	return operator.Serve(ctx, service)
}

// Operator reaches the lease holder, whichever process that is.
func (a *App) Operator() operator.Client {
	return operator.NATS{Conn: a.broker.Conn, Prefix: a.store.Prefix, Patience: operator.HolderPatience}
}

func (a *App) routeOperator(mux *http.ServeMux) {
	mux.Handle(operator.Pattern, a.access.Admin(operator.Handler(a.Operator())))
	mux.Handle("GET /metrics", a.access.Admin(metrics.Handler(metrics.Source{
		Version: a.options.Version, Config: a.Config, Tally: &a.operations.tally,
		Service: a.operations.service.Load, Connected: a.broker.Conn.IsConnected,
	})))
	(&httpsend.Door{
		Config: a.Config, Guard: a.access, Store: a.store, Serving: a.serving,
		Holder: operator.NATS{Conn: a.broker.Conn, Prefix: a.store.Prefix},
	}).Route(mux)
}

// count is told of every result, and must be quick.
func (a *App) count(result client.Result) {
	outcome := operator.Outcome{Channel: result.Channel, Status: result.Status, Reason: result.Reason}
	if result.Channel == "" {
		outcome.Channel = client.CallChannel
	} else if a.Config().Channels[result.Channel] == nil { // an agent may make up any number of names
		outcome.Channel = ""
	}
	a.operations.tally.Count(result.Agent, outcome)
}

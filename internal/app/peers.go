package app

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/lease"
)

// peerPatience is how long a process that runs may take to answer.
const peerPatience = time.Second

// Peer is what a process says of itself.
type Peer struct {
	lease.Holder
	Holding bool `json:"holding"`
}

// answerPeers lets the fleet's processes find each other: all answer on one subject, and each on its own.
func (a *App) answerPeers() error {
	answer := func(request *nats.Msg) {
		self, _ := json.Marshal(Peer{Holder: a.lease.Self(), Holding: a.term.Load() != nil})
		_ = request.Respond(self) // the asker has a timeout
	}
	_, err := a.broker.Conn.Subscribe(a.store.Private("processes"), answer)
	if err == nil {
		_, err = a.broker.Conn.Subscribe(a.store.Private("process."+a.lease.Self().ID), answer)
	}
	return err
}

// frozen reports whether a process is still connected but does not answer. One that has died is not there at all.
func (a *App) frozen(ctx context.Context, process string) bool {
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	_, err := a.broker.Conn.RequestWithContext(ctx, a.store.Private("process."+process), nil)
	return err != nil && !errors.Is(err, nats.ErrNoResponders)
}

package app

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/internal/lease"
)

const (
	// comparePeersEvery is how often a standby compares its config with the holder's.
	comparePeersEvery = 5 * time.Second
	// peerPatience is how long a process that runs may take to answer.
	peerPatience = time.Second
)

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

// acquire stands by until this process holds the lease.
func (a *App) acquire() (*lease.Term, error) {
	if !a.Config().NATS.URL.IsSet() {
		return a.lease.Acquire(a.serving)
	}
	standingBy, stop := context.WithCancel(a.serving)
	defer stop()
	a.workers.Go(func() { a.compareWithHolder(standingBy) })
	held, err := a.lease.Acquire(a.serving)
	if err == nil {
		a.log.Info("holding the lease", "process", a.lease.Self().ID)
	}
	return held, err
}

func (a *App) compareWithHolder(ctx context.Context) {
	var lastHolder lease.Holder
	var lastHash string
	for {
		holder, err := a.lease.Holder(ctx)
		self := a.lease.Self()
		if err == nil && holder.ID != "" && holder.ID != self.ID && (holder != lastHolder || self.ConfigHash != lastHash) {
			lastHolder, lastHash = holder, self.ConfigHash
			a.log.Info("standing by", "holder", holder.ID, "host", holder.Host)
			if holder.ConfigHash != self.ConfigHash {
				a.log.Warn("this process's config differs from the lease holder's, which is the one in force: give all processes the same file",
					"config", self.ConfigHash, "holder_config", holder.ConfigHash)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(comparePeersEvery):
		}
	}
}

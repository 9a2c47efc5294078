package app

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/intake"
	"github.com/dispatcher/dispatcher/internal/lease"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/notice"
	"github.com/dispatcher/dispatcher/internal/pause"
	"github.com/dispatcher/dispatcher/router"
	"github.com/dispatcher/dispatcher/storm"
)

// closePatience is how long a stop waits for NATS to store the last outcomes.
const closePatience = 3 * time.Second

// term is everything that only the lease holder has.
type term struct {
	lease  *lease.Term
	ledger *ledger.Ledger
	pauses *pause.Set
	router *router.Router
	intake *intake.Intake
	calls  *calls
	storms *storms
	// ready is closed once the intake has been read to its end and sending has begun.
	ready chan struct{}
}

// lead runs one term after another, until the process stops.
func (a *App) lead() {
	for a.serving.Err() == nil {
		held, err := a.lease.Acquire(a.serving)
		if err != nil {
			return
		}
		if !a.Config().NATS.Embedded() {
			a.log.Info("took the lease", "process", a.lease.Self().ID)
		}
		err = a.runTerm(held)
		held.Release()
		lost := errors.Is(err, ledger.ErrSuperseded) || errors.Is(err, lease.ErrTaken) || errors.Is(err, lease.ErrUnreachable)
		switch {
		case err == nil:
		case lost && a.Config().NATS.URL.IsSet():
			a.log.Warn("no longer the lease holder", "cause", err)
		case !lost:
			a.kill(err)
		}
	}
}

func (a *App) runTerm(held *lease.Term) error {
	ctx, end := context.WithCancelCause(a.alive)
	defer end(nil)
	defer context.AfterFunc(held.Context(), func() { end(context.Cause(held.Context())) })()
	if !a.Config().NATS.Embedded() {
		ctx = held.Gate(ctx)
	}
	// A stop need not wait for a journal that cannot be read.
	opening := context.AfterFunc(a.serving, func() { end(errStopped) })
	t, err := a.openTerm(ctx, held)
	if opening(); err != nil {
		return err
	}
	defer func() {
		a.termEnded.Store(new(time.Now()))
		a.term.Store(nil)
	}()

	reading, stopReading := context.WithCancel(t.ledger.Context())
	defer stopReading()
	readers, failed := errgroup.WithContext(reading)
	readers.Go(func() error {
		return t.intake.Run(failed, func() {
			t.router.Start()
			t.calls.start()
			close(t.ready)
		})
	})
	readers.Go(func() error { return t.storms.run(failed, t.ready) })
	readers.Go(func() error { return a.keepStreams(failed) })
	readers.Go(func() error { return a.operate(failed, t) })

	select {
	case <-failed.Done():
		err = context.Cause(failed)
		end(err)
	case <-a.serving.Done():
		t.drain(a.Config().ShutdownGrace)
	}
	stopReading()
	_ = readers.Wait()
	closing, cancel := context.WithTimeout(ctx, closePatience)
	defer cancel()
	if closeErr := t.ledger.Close(closing); closeErr != nil && ctx.Err() == nil {
		a.log.Warn("stopped before the last outcomes were stored; they will be checked or reported as unconfirmed", "error", closeErr)
	}
	t.router.Wait()
	t.calls.wait()
	return err
}

// drain lets requests in flight finish. Chat goes on while the calls end, since those may take long.
func (t *term) drain(grace time.Duration) {
	select {
	case <-t.ready:
	default:
		return
	}
	whole, cancel := context.WithTimeout(t.ledger.Context(), grace)
	defer cancel()
	forCalls, cancel := context.WithTimeout(whole, grace*9/10)
	defer cancel()
	t.calls.drain(forCalls)
	t.router.Drain(whole)
}

func (a *App) openTerm(ctx context.Context, held *lease.Term) (_ *term, err error) {
	t := &term{lease: held, ready: make(chan struct{})}
	t.ledger, err = ledger.Open(ctx, a.store, ledger.Options{
		Log: a.log, QueueLimit: func() int64 { return int64(a.Config().Queue.MaxPerAgent) },
		OnResult: func(result client.Result) { a.observe(t, result) },
	})
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = t.ledger.Close(ctx)
		}
	}()
	a.reloading.Lock()
	defer a.reloading.Unlock()
	if t.pauses, err = pause.Restore(t.ledger); err != nil {
		return nil, err
	}
	notify := func(n notice.Notice) { t.storms.notify(n) }
	t.router, err = router.New(router.Options{
		Ledger: t.ledger, Config: a.Config(), Adapters: a.adapters, Pauses: t.pauses, Digester: storm.Digester{}, Notify: notify, Log: a.log,
		MayStart: held.Valid, Process: a.lease.Self().ID, Frozen: a.frozen,
	})
	if err != nil {
		return nil, err
	}
	if t.storms, err = a.openStorms(t); err != nil {
		return nil, err
	}
	if t.calls, err = a.openCalls(t); err != nil {
		return nil, err
	}
	t.intake = &intake.Intake{Ledger: t.ledger, Config: a.Config, Router: t.router, Screen: t.storms, Calls: t.calls, Notify: notify, Log: a.log}
	a.term.Store(t)
	return t, nil
}

// observe is told of every result.
func (a *App) observe(t *term, result client.Result) {
	if a.term.Load() == t {
		t.storms.observe(result)
		a.count(result)
	}
}

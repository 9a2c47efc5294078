package lease_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/goleak"

	"github.com/dispatcher/dispatcher/internal/broker/brokertest"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/lease"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/nats-io/nats-server/v2/internal/ats.init.0.func1"))
}

// process is one competitor, on a connection that can be cut in either direction without closing.
type process struct {
	*lease.Lease
	mute, deaf atomic.Bool
	logged     logLines
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

type wire struct {
	net.Conn
	owner *process
}

func (p *process) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return wire{conn, p}, err
}

func (w wire) Write(data []byte) (int, error) {
	if w.owner.mute.Load() {
		return len(data), nil
	}
	return w.Conn.Write(data)
}

func (w wire) Read(data []byte) (int, error) {
	for {
		if n, err := w.Conn.Read(data); err != nil || !w.owner.deaf.Load() {
			return n, err
		}
	}
}

func join(t *testing.T, url string, replicas int, duration time.Duration, hash string) *process {
	t.Helper()
	p := &process{logged: make(logLines, 100)}
	conn, err := nats.Connect(url, nats.SetCustomDialer(p), nats.Timeout(time.Minute), nats.ReconnectWait(10*time.Millisecond), nats.MaxReconnects(-1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	p.Lease, err = lease.New(conn, lease.Options{
		NATS:    config.NATS{URL: config.NewSecret(url), Prefix: "dispatch", Replicas: replicas, Lease: duration},
		Version: "v1", ConfigHash: func() string { return hash }, Log: slog.New(slog.NewTextHandler(p.logged, nil)),
	})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// compete delivers the term once p has it.
func (p *process) compete(t *testing.T, won chan *lease.Term) chan *lease.Term {
	done := make(chan *lease.Term, 1)
	go func() {
		defer close(done)
		if term, err := p.Acquire(t.Context()); err == nil {
			done <- term
			won <- term
		}
	}()
	t.Cleanup(func() {
		if term := <-done; term != nil {
			term.Release()
		}
	})
	return won
}

func (p *process) acquire(t *testing.T) *lease.Term {
	t.Helper()
	return await(t, p.compete(t, make(chan *lease.Term, 1)))
}

func (p *process) awaitLog(t *testing.T, text string) {
	t.Helper()
	for !strings.Contains(await(t, p.logged), text) {
		continue
	}
}

func await[T any](t *testing.T, events <-chan T) T {
	t.Helper()
	select {
	case event := <-events:
		return event
	case <-time.After(time.Minute):
		t.Fatal("nothing happened in a minute")
		panic("unreachable")
	}
}

func wantEnd(t *testing.T, term *lease.Term, causes ...error) {
	t.Helper()
	await(t, term.Context().Done())
	for _, cause := range causes {
		if errors.Is(term.Wait(t.Context()), cause) && !term.Valid() {
			return
		}
	}
	t.Fatalf("ended with %v, valid %v; want %v", context.Cause(term.Context()), term.Valid(), causes)
}

func TestEmbeddedIsAlwaysHeld(t *testing.T) {
	l, err := lease.New(nil, lease.Options{NATS: config.Default().NATS, ConfigHash: func() string { return "h" }})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	term, err := l.Acquire(ctx)
	cancel()
	if err != nil || !term.Valid() || term.Wait(t.Context()) != nil {
		t.Fatalf("not held: %v", err)
	}
	if holder, _ := l.Holder(t.Context()); holder != l.Self() {
		t.Errorf("holder = %+v", holder)
	}
	term.Release()
	term.Release()
	wantEnd(t, term, lease.ErrReleased)
}

// The lease lasts an hour here, so only a release can explain the handover.
func TestReleaseHandsOverAtOnce(t *testing.T) {
	t.Parallel()
	url := brokertest.Start(t).URL()
	first, second := join(t, url, 1, time.Hour, "aaa"), join(t, url, 1, time.Hour, "bbb")
	term := first.acquire(t)
	won := second.compete(t, make(chan *lease.Term, 1))
	second.awaitLog(t, "config=bbb holder_config=aaa")
	if holder, err := second.Holder(t.Context()); err != nil || holder != first.Self() || holder.Version != "v1" {
		t.Fatalf("holder = %+v, %v", holder, err)
	}
	term.Release()
	wantEnd(t, term, lease.ErrReleased)
	if next := await(t, won); !next.Valid() || next.Epoch <= term.Epoch {
		t.Errorf("valid %v, epoch %d after %d", next.Valid(), next.Epoch, term.Epoch)
	}
}

func TestCutOffHolderStopsBeforeItsSuccessorStarts(t *testing.T) {
	t.Parallel()
	url := brokertest.Start(t).URL()
	first, second := join(t, url, 1, time.Second, "h"), join(t, url, 1, time.Second, "h")
	term := first.acquire(t)
	first.mute.Store(true)
	second.acquire(t)
	if term.Valid() {
		t.Fatal("two holders")
	}
	first.mute.Store(false)
	wantEnd(t, term, lease.ErrTaken, lease.ErrUnreachable)
	term.Release()
	if holder, err := second.Holder(t.Context()); err == nil && holder != second.Self() {
		t.Errorf("the loser's release left %+v", holder)
	}
}

func TestTermOutlastsLostAnswers(t *testing.T) {
	t.Parallel()
	p := join(t, brokertest.Start(t).URL(), 1, 2*time.Second, "h")
	term := p.acquire(t)
	p.deaf.Store(true) // renewals are stored, and it does not learn of that
	brokertest.Eventually(t, "the lapse", func() bool { return !term.Valid() })
	p.deaf.Store(false)
	if err := term.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestTermEndsWhenNATSStaysAway(t *testing.T) {
	t.Parallel()
	p := join(t, brokertest.Start(t).URL(), 1, 500*time.Millisecond, "h")
	term := p.acquire(t)
	p.mute.Store(true)
	wantEnd(t, term, lease.ErrUnreachable)
	term.Release()
	p.mute.Store(false)
	if next := p.acquire(t); next.Epoch <= term.Epoch {
		t.Errorf("epoch %d after %d", next.Epoch, term.Epoch)
	}
}

func TestOneWinnerAtATimeOnACluster(t *testing.T) {
	t.Parallel()
	won := make(chan *lease.Term, 3)
	for _, node := range brokertest.Cluster(t) {
		join(t, node.ClientURL(), 3, 6*time.Second, "h").compete(t, won)
	}
	var epoch uint64
	for range 3 {
		term := await(t, won)
		if err := term.Wait(t.Context()); err != nil || term.Epoch <= epoch || len(won) > 0 {
			t.Fatalf("%v, epoch %d after %d, %d more winners", err, term.Epoch, epoch, len(won))
		}
		epoch = term.Epoch
		term.Release()
	}
}

func TestTermRidesOutTheLossOfTheNATSLeader(t *testing.T) {
	t.Parallel()
	nodes := brokertest.Cluster(t)
	var urls []string
	for _, node := range nodes {
		urls = append(urls, node.ClientURL())
	}
	term := join(t, strings.Join(urls, ","), 3, 6*time.Second, "h").acquire(t)
	var survivor string
	stopped := false
	for _, node := range nodes {
		if !stopped && node.JetStreamIsStreamLeader("$G", "KV_DISPATCH_LEASE") {
			node.Shutdown()
			stopped = true
		} else {
			survivor = node.ClientURL()
		}
	}
	conn, err := nats.Connect(survivor)
	if err != nil || !stopped {
		t.Fatalf("%v, found a leader: %v", err, stopped)
	}
	defer conn.Close()
	js, _ := jetstream.New(conn)
	var revisions []uint64
	brokertest.Eventually(t, "a renewal under the new leader", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if stream, err := js.Stream(ctx, "KV_DISPATCH_LEASE"); err == nil {
			revisions = append(revisions, stream.CachedInfo().State.LastSeq)
		}
		return len(revisions) > 0 && revisions[len(revisions)-1] > revisions[0]+1
	})
	if err := term.Wait(t.Context()); err != nil {
		t.Fatal(err)
	}
}

// Package brokertest starts real NATS servers with JetStream for tests, on loopback ports that are free.
package brokertest

import (
	"log/slog"
	"testing"

	"github.com/dispatcher/dispatcher/internal/broker"
	"github.com/dispatcher/dispatcher/internal/config"
)

// Config is the default config with a data directory of the test's own, free ports and no fsync.
func Config(t testing.TB) *config.Config {
	c := config.Default()
	c.DataDir, c.NATS.Fsync = t.TempDir(), false
	c.NATS.Listen, c.HTTP.Listen = "127.0.0.1:0", "127.0.0.1:0"
	return c
}

// Start runs the embedded server until the test ends. Use its Conn, or connect to its URL.
func Start(t testing.TB) *broker.Broker {
	t.Helper()
	return Open(t, Config(t))
}

// Open is [Start] with a config. To restart on the same data, close the broker and open that config again.
func Open(t testing.TB, c *config.Config) *broker.Broker {
	t.Helper()
	b, err := broker.Open(t.Context(), c, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	if err := b.Listen(); err != nil {
		t.Fatal(err)
	}
	return b
}

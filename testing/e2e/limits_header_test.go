package e2e_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/harness"
)

func TestLimitsCountAnAgentsHeadersAsItsBytes(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, "channels: {ops: {type: console}}\nloops: {mode: off}\nqueue: {max_bytes: 1MiB}")
	d.Pause("ops")
	js := orFail(jetstream.New(d.Conn()))(t)
	for range 10 {
		orFail(js.PublishMsg(d.Context(), &nats.Msg{
			Subject: "dispatch.send.flood.ops", Header: nats.Header{"Baggage": {strings.Repeat("x", 60_000)}}, Data: []byte(`{"text":"x"}`),
		}))(t)
	}
	d.Deliver("modest", "ops", client.Message{}) // rejected, after all before it were judged
	if waiting := len(d.Queue()); waiting != 2 {
		t.Errorf("%d wait, where an eighth of the store holds two of the flood", waiting)
	}
}

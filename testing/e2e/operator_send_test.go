package e2e_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/broker/brokertest"
	"github.com/dispatcher/dispatcher/testing/harness"
)

func TestHTTPSendIsStoredAndItsResultCanBeRead(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, operatedChannels)
	d.Pause("ops")
	header := []string{"Dispatch-Agent", "ci", "Idempotency-Key", "a/b?c#d", "Dispatch-Run", "r-1", "Dispatch-Priority", "low"}
	const message = "\ufeff{\"Text\":\"once\", \"priority\":\"high\", \"run\":null}\r\n"
	stored := askWeb(t, d, "/v1/send/ops", message, header...).expect(t, 202, "ref", "ci/ops/a/b?c#d", "status", "queued")
	if waiting := d.Explain(client.Ref{Agent: "ci", Channel: "ops", ID: "a/b?c#d"}).Waiting; waiting.Run != "r-1" || waiting.Priority != client.PriorityHigh {
		t.Errorf("headers must fill only what the body lacks: %+v", waiting)
	}
	location := stored.header.Get("Location")
	askWeb(t, d, location, "").expect(t, 202, "status", "queued")
	askWeb(t, d, "/v1/send/ops", `{"text":"other"}`, header...).expect(t, 409, "error.code", "id_conflict")
	d.Resume("ops")
	askWeb(t, d, location+"&wait=1m", "").expect(t, 200, "status", "delivered")
	askWeb(t, d, strings.Split(location, "?")[0], "").expect(t, 200, "status", "delivered")
	askWeb(t, d, "/v1/send/ops?wait=1m", message, header...).expect(t, 200, "status", "delivered")
	askWeb(t, d, "/v1/send/ops", `{"text":"other"}`, header...).expect(t, 409, "error.code", "id_conflict")
	askWeb(t, d, "/v1/results/ci/ops/unknown", "").expect(t, 404, "error.code", "no_result")
	if console := d.Console.String(); strings.Count(console, "once") != 1 || strings.Contains(console, "other") {
		t.Errorf("printed:\n%s", console)
	}
}

func TestHTTPResultIsNotThatOfAnEarlierUseOfTheID(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, operatedChannels)
	d.Pause("ops")
	askWeb(t, d, "/v1/send/ops?wait=1m", `{"id":7,"text":"first","ttl":"1ms"}`).expect(t, 200, "status", "expired", "ref", "anonymous/ops/7")
	location := askWeb(t, d, "/v1/send/ops", `{"id":7,"text":"second"}`).expect(t, 202).header.Get("Location")
	askWeb(t, d, location, "").expect(t, 202, "status", "queued")
	d.Resume("ops")
	askWeb(t, d, location+"&wait=1m", "").expect(t, 200, "status", "delivered")
}

func TestHTTPSendRefusesAtOnce(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, `
queue: {max_per_agent: 2}
admin_token: "${ADMIN}"
agents: {a: {token: "${A}", channels: [ops]}, b: {token: "${B}"}}
channels: {ops: {type: console, to: here}, secret: {type: console}}
`, harness.Env("ADMIN", "admin-token-0123456789"), harness.Env("A", "a-token-0123456789"), harness.Env("B", "b-token-0123456789"))
	as := func(who string, more ...string) []string {
		return append(more, "Authorization", "Bearer "+who+"-token-0123456789")
	}
	const hello = `{"text":"hello"}`
	d.Pause("ops")
	askWeb(t, d, "/v1/send/ops", hello).expect(t, 401)
	askWeb(t, d, "/v1/send/secret", hello, as("a")...).expect(t, 403, "error.code", "channel_not_allowed")
	if answer := askWeb(t, d, "/v1/send/secre", hello, as("a")...).expect(t, 404, "error.code", "unknown_channel"); strings.Contains(answer.body, "secret") {
		t.Errorf("suggested a channel that the agent may not use: %s", answer.body)
	}
	askWeb(t, d, "/v1/send/ops", "hello", as("a")...).expect(t, 400, "error.code", "invalid_json")
	askWeb(t, d, "/v1/send/ops", `{"txt":"hello"}`, as("a")...).expect(t, 400, "error.code", "unknown_field")
	askWeb(t, d, "/v1/send/ops", `{"text":"hello","to":"there"}`, as("a")...).expect(t, 403, "error.code", "to_not_allowed")
	askWeb(t, d, "/v1/send/ops", hello, as("a", "Dispatch-TTL", "soon")...).expect(t, 400, "error.code", "invalid_ttl")
	askWeb(t, d, "/v1/send/ops?wait=30", hello, as("a")...).expect(t, 400, "error.code", "invalid_wait")
	askWeb(t, d, "/v1/send/ops", `{"text":"`+strings.Repeat("x", 300<<10)+`"}`, as("a")...).expect(t, 413)
	if queue := d.Queue(); len(queue) > 0 {
		t.Errorf("stored: %+v", queue)
	}

	location := askWeb(t, d, "/v1/send/ops", hello, as("a")...).expect(t, 202).header.Get("Location")
	askWeb(t, d, "/v1/send/ops", hello, as("a")...).expect(t, 202)
	if full := askWeb(t, d, "/v1/send/ops", hello, as("a")...).expect(t, 429, "error.code", "queue_full"); full.header.Get("Retry-After") == "" {
		t.Error("a full queue must say when to try again")
	}
	askWeb(t, d, location, "").expect(t, 401)
	askWeb(t, d, location, "", as("b")...).expect(t, 403)
	askWeb(t, d, "/v1/results/b/ops/%3E", "", as("b")...).expect(t, 400)
	askWeb(t, d, location, "", as("a")...).expect(t, 202)
	askWeb(t, d, location, "", as("admin")...).expect(t, 202)
	askWeb(t, d, "/metrics", "", as("a")...).expect(t, 401)
	askWeb(t, d, "/api/status", "{}", as("a")...).expect(t, 401)
}

func TestHTTPSendAndOperatorAPISayWhenNATSIsAway(t *testing.T) {
	t.Parallel()
	nats := brokertest.Run(t, &server.Options{JetStream: true})
	d := harness.Start(t, `nats: {url: "`+nats.ClientURL()+`"}`+operatedChannels)
	d.Status()
	nats.Shutdown()
	askWeb(t, d, "/v1/send/ops", `{"text":"hello"}`).expect(t, 503, "error.code", "unavailable")
	askWeb(t, d, "/api/status", "{}").expect(t, 503, "error.code", "unavailable")
	if metrics := askWeb(t, d, "/metrics", "").expect(t, 200); !strings.Contains(metrics.body, "dispatcher_nats_connected 0") {
		t.Errorf("metrics:\n%s", metrics.body)
	}
}

package e2e_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakellm"
	"github.com/dispatcher/dispatcher/testing/harness"
)

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func listOf(count int, element string) string {
	return "[" + strings.Repeat(element+",", count-1) + element + "]"
}

func TestLimitsOfAMessageAreExact(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, "channels: {ops: {type: console}}")
	d.Pause("ops")
	quoted := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	for _, c := range []struct {
		field  string
		limit  int
		value  func(int) string
		status int
		reason string
	}{
		{"text", 256 << 10, quoted, 413, "too_large"},
		{"id", 128, quoted, 400, "invalid_id"},
		{"run", 1024, quoted, 400, "invalid_run"},
		{"key", 1024, quoted, 400, "invalid_key"},
		{"ttl", 365 * 24, func(n int) string { return fmt.Sprintf(`"%dh"`, n) }, 400, "invalid_ttl"},
		{"mentions", 25, func(n int) string { return listOf(n, `"U1"`) }, 400, "invalid_mentions"},
		{"files", 10, func(n int) string { return listOf(n, `{"name":"a","data":"YQ=="}`) }, 400, "invalid_files"},
	} {
		body := func(n int) string {
			if c.field == "text" {
				return `{"text":` + c.value(n) + `}`
			}
			return fmt.Sprintf(`{"text":"x",%q:%s}`, c.field, c.value(n))
		}
		askWeb(t, d, "/v1/send/ops", body(c.limit)).expect(t, 202)
		askWeb(t, d, "/v1/send/ops", body(c.limit+1)).expect(t, c.status, "error.code", c.reason)
		rejectedAs(t, d.Await(orFail(d.Client("a").SendJSON(d.Context(), "ops", "", []byte(body(c.limit+1))))(t)), c.reason)
	}
	askWeb(t, d, "/v1/send/ops", `{"text":"x","blocks":`+nested(10_000)+`}`).expect(t, 400, "error.code", "invalid_json")
	if err := d.Conn().Publish("dispatch.send.a.ops", make([]byte, 8<<20+1)); !errors.Is(err, nats.ErrMaxPayload) {
		t.Errorf("a publish over the payload limit: %v", err)
	}
}

func TestLimitsOfACall(t *testing.T) {
	t.Parallel()
	provider := httptest.NewServer(fakellm.NewOpenAI(fakellm.Config{}))
	t.Cleanup(provider.Close)
	d := harness.Start(t, `models: {providers: {openai: {model: m, base_url: "`+provider.URL+`/v1", api_key: "${KEY}"}}}`, harness.Env("KEY", "key"))
	const path, turn = "/v1/chat/completions", `{"role":"user","content":"Hello"}`
	askWeb(t, d, path, `{"messages":[`+turn+`]}`).expect(t, 200)
	for body, names := range map[string]string{
		`{"messages":[` + turn + `],"x":` + nested(201) + `}`: "200",
		`{"messages":` + listOf(200_001, "{}") + `}`:          "200000",
	} {
		if answer := askWeb(t, d, path, body).expect(t, 400); !strings.Contains(answer.get("error.message"), names) {
			t.Errorf("the limit of %s is not named: %s", names, answer.body)
		}
	}
}

func TestLimitsLeaveDeepMarkdownAsText(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, "channels: {ops: {type: console}}")
	for i, opening := range []string{"> ", "- ", "[", "*a "} {
		word := fmt.Sprint("innermost", i)
		result := d.Deliver("a", "ops", client.Message{Text: strings.Repeat(opening, 5000) + word})
		if result.Status != client.StatusDelivered || !strings.Contains(d.Console.String(), word) {
			t.Errorf("%q: %+v", opening, result)
		}
	}
}

func TestLimitsKeepRoomForOthersWhenOneAgentFloods(t *testing.T) {
	for name, queue := range map[string]string{"count": "max_per_agent: 8", "bytes": "max_bytes: 1MiB"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := harness.Start(t, "channels: {ops: {type: console}}\nloops: {mode: off}\nqueue: {"+queue+"}")
			d.PauseAgent("flood")
			large := client.Message{Text: strings.Repeat("x", 16_000)}
			for range 8 {
				d.Send("flood", "ops", large)
			}
			for range 20 {
				if receipt, err := d.Client("flood").Send(d.Context(), "ops", large); err == nil {
					rejectedAs(t, d.Await(receipt), "queue_full")
				} else if !errors.Is(err, client.ErrQueueFull) {
					t.Fatal(err)
				}
			}
			if result := d.Deliver("modest", "ops", large); result.Status != client.StatusDelivered || len(d.Queue()) != 8 {
				t.Errorf("%d wait, and the other agent got %+v", len(d.Queue()), result)
			}
		})
	}
}

func TestLimitsThatAreLoweredHarmNothingAccepted(t *testing.T) {
	t.Parallel()
	const channels = "channels: {ops: {type: console}}\n"
	const lowered = channels + "queue: {max_per_agent: 1, max_bytes: 1KiB, max_agents: 1, max_lanes: 1}\nretention: {max_bytes: 1MiB}"
	d := harness.Start(t, channels)
	d.Pause("ops")
	var accepted []client.Receipt
	for i := range 12 {
		message := client.Message{To: client.ID(fmt.Sprint("chat", i%2)), Text: fmt.Sprint(i, strings.Repeat("x", 1000))}
		accepted = append(accepted, d.Send(fmt.Sprint("agent", i%3), "ops", message))
	}
	d.Explain(accepted[len(accepted)-1].Ref) // waits for its admission
	d.Reload(lowered)
	rejectedAs(t, d.Deliver("agent0", "ops", client.Message{To: "chat0", Text: "one more"}), "queue_full")
	d.Restart()
	d.Resume("ops")
	for _, receipt := range accepted {
		if result := d.Await(receipt); result.Status != client.StatusDelivered {
			t.Errorf("%+v", result)
		}
	}
}

package harness_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDeliversAcrossRestartsAndLeavesNothingRunning(t *testing.T) {
	d := harness.Start(t, "channels: {ops: {type: console}}")
	message := client.Message{Envelope: client.Envelope{ID: "b-41"}, Text: "build 41 passed"}
	for _, stop := range []func(){d.Stop, d.Kill, d.Stop} {
		if result := d.Deliver("builder", "ops", message); result.Status != client.StatusDelivered {
			t.Fatalf("result: %+v", result)
		}
		stop()
		d.Restart()
	}
	if got := strings.Count(d.Console.String(), "build 41 passed"); got != 1 {
		t.Errorf("printed %d times:\n%s", got, d.Console)
	}
}

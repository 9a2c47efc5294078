package storm

import (
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/store"
	"github.com/dispatcher/dispatcher/storm/hooks"
)

func TestADigestSaysHowManyAlertsTheSenderLeftOut(t *testing.T) {
	hook := &config.Webhook{Type: "alertmanager"}
	batchOf := func(truncated ...string) (batch eventBatch) {
		for _, count := range truncated {
			body := []byte(`{"truncatedAlerts":` + count + `,"alerts":[{"labels":{"alertname":"Disk"}}]}`)
			batch.add(config.Default(), hook, store.Entry{Seq: 1}, body, hooks.Read(hook, store.Event{Body: body}))
		}
		return batch
	}
	for want, batch := range map[string]eventBatch{
		"":   batchOf("0", "-3", "null"),
		"7":  batchOf("7"),
		"15": batchOf("7", `"3"`).Join(batchOf("5")),
	} {
		text := batch.Tally.Events("w")
		_, note, _ := strings.Cut(text, "\n\nNot counted: ")
		if got, _, _ := strings.Cut(note, " "); got != want {
			t.Errorf("want %q left out: %s", want, text)
		}
	}
}

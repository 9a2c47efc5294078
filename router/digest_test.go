package router_test

import (
	"strings"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakechat"
)

// waitingDigest leaves a digest of these texts, which are also their ids, behind a 429.
func (w *world) waitingDigest(texts ...string) []client.Receipt {
	w.t.Helper()
	w.Reload(strings.NewReplacer("20ms", "1h", "60ms", "1h").Replace(w.config(unlimited, "")))
	w.delivered(w.Send("a", "slack", client.Message{To: "C1", Text: "opening", Group: "g"}))
	var receipts []client.Receipt
	for _, text := range texts {
		receipts = append(receipts, w.Send("a", "slack", withID(text, client.Message{To: "C1", Text: text, Group: "g"})))
	}
	w.admitted()
	stop := w.slack.Inject(fakechat.Match{}, fakechat.RateLimit(time.Second))
	w.Reload(w.config(unlimited, ""))
	w.awaitRequests(w.slack, 2)
	w.Pause("slack")
	stop()
	return receipts
}

func TestADigestLeavesOutWhatWasWithdrawn(t *testing.T) {
	for name, between := range map[string]func(*world){"at once": func(*world) {}, "after a restart": func(w *world) { w.Restart() }} {
		t.Run(name, func(t *testing.T) {
			w := fast(t)
			receipts := w.waitingDigest("leader", "kept", "withdrawn", "stays")
			between(w)
			w.cancel(client.Cancel{ID: "leader"})
			w.cancel(client.Cancel{ID: "withdrawn"})
			w.expect(client.StatusCancelled, receipts[0], receipts[2])
			w.Resume("slack")
			w.delivered(receipts[1], receipts[3])
			posts := w.slack.Posts()
			if len(posts) != 2 || !strings.Contains(posts[1].Text, "2 messages") || !strings.HasSuffix(posts[1].Text, "UTC\n\n• kept\n• stays") {
				t.Errorf("got %q", texts(posts))
			}
		})
	}
}

func TestTheLastOfADigestGoesOutAsItself(t *testing.T) {
	w := fast(t)
	receipts := w.waitingDigest("withdrawn", "kept")
	w.cancel(client.Cancel{ID: "withdrawn"})
	w.expect(client.StatusCancelled, receipts[0])
	w.Resume("slack")
	if result := w.delivered(receipts[1]); result.Reason != "" {
		t.Errorf("got %+v", result)
	}
	w.shows(w.slack, "C1", "opening", "kept")
}

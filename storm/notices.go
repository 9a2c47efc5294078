package storm

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nuid"

	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/internal/config"
	"github.com/dispatcher/dispatcher/internal/ledger"
	"github.com/dispatcher/dispatcher/internal/notice"
	"github.com/dispatcher/dispatcher/storm/digest"
	"github.com/dispatcher/dispatcher/storm/fold"
)

const (
	// noticeID starts the id of a notice. A digest's has no dot.
	noticeID       = "notice."
	maxNoticeText  = 700
	maxNoticeTexts = 5
	// maxUnanswered bounds the notices that are remembered in case their channel fails them.
	maxUnanswered = 100
)

var noticeTiming = fold.Timing{Quiet: 30 * time.Second, MaxWait: 5 * time.Minute}

// Notices collects what the dispatcher has to tell its operators, for a [Storm] to post. Its methods take only
// its own lock and never wait.
type Notices struct {
	alarm alarm

	mu         sync.Mutex
	engine     *fold.Engine[notice.Kind, noticeBatch]
	ready      []post
	unanswered map[string]post
	counts     map[notice.Kind]int64
}

// post is a notice on its way, and the channels that have failed it.
type post struct {
	kind   notice.Kind
	text   string
	failed []string
}

// noticeBatch has the latest text about each of the first few subjects.
type noticeBatch []notice.Notice

func (b noticeBatch) Join(other noticeBatch) noticeBatch {
	for _, n := range other {
		// Each halt has evidence of its own.
		if i := slices.IndexFunc(b, func(known notice.Notice) bool { return known == n || known.About == n.About && n.Kind != notice.Halt }); i >= 0 {
			b[i] = n
		} else if len(b) < maxNoticeTexts {
			b = append(b, n)
		}
	}
	return b
}

// NewNotices returns an empty collection.
func NewNotices() *Notices {
	return &Notices{
		alarm: newAlarm(), engine: fold.New[notice.Kind, noticeBatch](),
		unanswered: map[string]post{}, counts: map[notice.Kind]int64{},
	}
}

// Notify is a [notice.Func]. The first notice of a kind about something goes out at once, and the rest are folded.
func (n *Notices) Notify(told notice.Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	defer n.alarm.watch(n.engine)()
	n.counts[told.Kind]++
	if batch := n.engine.Add(time.Now(), told.Kind, noticeTiming, fold.Item{Group: told.About}); batch != nil {
		*batch = batch.Join(noticeBatch{told})
		return
	}
	n.ready = append(n.ready, post{kind: told.Kind, text: digest.Line(told.Text, maxNoticeText)})
	n.alarm.ring()
}

// OnResult tells of new dead letters. A notice that fails is not one to tell of: it tries the next channel.
func (n *Notices) OnResult(result client.Result) {
	dead := result.Channel != "" &&
		(result.Status == client.StatusFailed || result.Status == client.StatusExpired || result.Status == client.StatusUnconfirmed)
	if result.Agent == config.SelfAgent && strings.HasPrefix(result.ID, noticeID) {
		n.answered(result.ID, dead && result.Status != client.StatusUnconfirmed)
	} else if dead {
		n.Notify(notice.Notice{Kind: notice.DeadLetter, About: result.Channel, Text: fmt.Sprintf(
			"Message %s is a dead letter: it ended %s (%s). To see why, run: dispatcher dead list --channel %s",
			result.Ref, result.Status, result.Reason, result.Channel)})
	}
}

func (n *Notices) answered(id string, failed bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if p, known := n.unanswered[id]; known && failed {
		n.ready = append(n.ready, p)
		n.alarm.ring()
	}
	delete(n.unanswered, id)
}

func (n *Notices) take(now time.Time) (posts []post, next time.Time, again bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	posts, n.ready = n.ready, nil
	for kind, due, found := n.engine.Take(now); found; kind, due, found = n.engine.Take(now) {
		var lines []string
		if due.Waiting > 1 {
			lines = append(lines, fmt.Sprintf("%d more notices (%s) since %s UTC, among them:",
				due.Waiting, strings.ReplaceAll(string(kind), "_", " "), due.Since.UTC().Format(time.TimeOnly)))
		}
		for _, told := range due.Batch {
			lines = append(lines, digest.Line(told.Text, maxNoticeText))
		}
		if due.Waiting > 0 {
			posts = append(posts, post{kind: kind, text: strings.Join(lines, "\n")})
		}
	}
	next, again = n.engine.Next()
	return posts, next, again
}

func (n *Notices) await(id string, p post) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.unanswered) < maxUnanswered {
		n.unanswered[id] = p
	}
}

func (n *Notices) totals() map[notice.Kind]int64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return maps.Clone(n.counts)
}

func (s *Storm) postNotices(now time.Time) (time.Time, bool) {
	posts, next, again := s.notices.take(now)
	for _, p := range posts {
		if len(p.failed) == 0 {
			s.log.Warn(p.text, slog.String("notice", string(p.kind)))
		}
		channels := slices.DeleteFunc(slices.Clone(s.config.Load().Notify), func(name string) bool { return slices.Contains(p.failed, name) })
		if len(channels) == 0 {
			continue
		}
		// If none works, it waits for the first to recover.
		channel, id := channels[max(0, slices.IndexFunc(channels, s.router.Working))], noticeID+nuid.Next()
		p.failed = append(p.failed, channel)
		s.notices.await(id, p)
		s.ledger.Commit(ledger.Enqueue(config.SelfAgent, channel, client.Message{
			Envelope: client.Envelope{ID: client.ID(id), Priority: client.PriorityHigh}, Text: p.text, Format: client.FormatPlain,
		}))
	}
	return next, again
}

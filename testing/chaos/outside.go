package main

import (
	"fmt"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dispatcher/dispatcher/internal/window"
	"github.com/dispatcher/dispatcher/testing/fakechat"
	"github.com/dispatcher/dispatcher/testing/fakellm"
)

const (
	slack, telegram = "slack", "telegram"
	// eventChat and groupChat are the Slack channels of digests. There, none need stay unconfirmed.
	eventChat, groupChat = "CEVENTS", "CGROUPS"
	webhookSecret        = "chaos"
	// travel keeps requests in flight long enough for faults to meet them.
	travel = 20 * time.Millisecond
)

// The limits are low enough for the backlog of a fault to reach them.
var configured = limits{
	Lane:     window.Rate{Count: 15, Per: time.Second},
	Account:  window.Rate{Count: 100, Per: time.Second},
	Requests: window.Rate{Count: 300, Per: 2 * time.Second},
	Tokens:   window.Rate{Count: 15_000, Per: 2 * time.Second},
}

var secrets = []string{"SLACK=xoxb-chaos", "TELEGRAM=1000:chaos", "KEY=chaos", "HOOK=" + webhookSecret}

// outside is the platforms and the provider. They refuse no rate, so that the checker sees every request.
type outside struct {
	limits   limits
	chats    map[string]*fakechat.Server
	provider *fakellm.Provider
	servers  map[string]*httptest.Server

	mu      sync.Mutex
	posts   []post
	charges []charge
	// events sums the digests so far.
	events int
}

func newOutside(seed uint64, calls window.Rate) *outside {
	o := &outside{limits: configured, servers: map[string]*httptest.Server{}}
	if calls.Count > 0 {
		o.limits.Requests, o.limits.Tokens.Per = calls, calls.Per
	}
	options := func(channel string) fakechat.Options {
		return fakechat.Options{Unlimited: true, Delay: travel, Seed: seed, OnPost: func(p fakechat.Post) { o.posted(channel, p) }}
	}
	o.chats = map[string]*fakechat.Server{slack: fakechat.NewSlack(options(slack)), telegram: fakechat.NewTelegram(options(telegram))}
	o.provider = fakellm.NewOpenAI(fakellm.Config{Latency: travel, Forget: true, Answer: o.answer})
	for name, chat := range o.chats {
		o.servers[name] = httptest.NewServer(chat)
	}
	o.servers["provider"] = httptest.NewServer(o.provider)
	return o
}

func (o *outside) config() string {
	chat := fmt.Sprintf("pack_after: 500ms, rate_limit: {per_destination: [%s], per_account: [%s], edits: [50/s]}", o.limits.Lane, o.limits.Account)
	return fmt.Sprintf(`
channels:
  slack: {type: slack, token: "${SLACK}", api_url: "%[1]s/api/", %[4]s}
  events: {type: slack, token: "${SLACK}", api_url: "%[1]s/api/", to: %[5]s, %[4]s}
  telegram: {type: telegram, token: "${TELEGRAM}", api_url: "%[2]s", %[4]s}
models:
  providers:
    openai: {model: small, base_url: "%[3]s/v1", api_key: "${KEY}", rate_limit: {rpm: %[6]d, tpm: %[7]d, window_ms: %[8]d}}
webhooks:
  gh: {type: github, secret: "${HOOK}", channel: events, agent: triage, quiet: 300ms, max_wait: 1s, template: "tally of {{.Count}}"}
loops: {mode: observe, group_quiet: 300ms, group_max_wait: 1s}
`, o.servers[slack].URL, o.servers[telegram].URL, o.servers["provider"].URL, chat, eventChat,
		o.limits.Requests.Count, o.limits.Tokens.Count, o.limits.Requests.Per.Milliseconds())
}

var (
	eventCount = regexp.MustCompile(`tally of (\d+)`)
	groupCount = regexp.MustCompile(`: (\d+) messages?\b`)
)

func (o *outside) posted(channel string, taken fakechat.Post) {
	p := post{At: taken.At, Lane: lane{channel, taken.To}, ID: taken.ID, Edit: len(taken.Edits) > 0, Marks: marksIn(taken.Text)}
	if p.Edit {
		p.At = taken.Edits[len(taken.Edits)-1]
	}
	switch taken.To {
	case eventChat:
		for _, found := range eventCount.FindAllStringSubmatch(taken.Text, -1) {
			p.Events += number(found[1])
		}
	case groupChat:
		p.Folded = len(p.Marks)
		if found := groupCount.FindStringSubmatch(taken.Text); found != nil {
			p.Folded = number(found[1])
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.posts, o.events = append(o.posts, p), o.events+p.Events
}

// answer repeats the prompt's mark, so that an answer which goes to the wrong caller shows.
func (o *outside) answer(call fakellm.Call) fakellm.Reply {
	const output = 4
	word, _, _ := strings.Cut(call.Prompt, " ")
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, m := range marksIn(word) {
		o.charges = append(o.charges, charge{At: call.At, Item: m.Item, Tokens: call.InputTokens + output})
	}
	return fakellm.Reply{Text: word, OutputTokens: output}
}

// progress counts the posts and calls so far, and the events in digests.
func (o *outside) progress() (posts, calls, events int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.posts), len(o.charges), o.events
}

// hangUp closes every connection, also in the middle of a request.
func (o *outside) hangUp() {
	for _, server := range o.servers {
		server.CloseClientConnections()
	}
}

func (o *outside) close() {
	o.hangUp()
	for _, server := range o.servers {
		server.Close()
	}
}

func (o *outside) report(r *record) {
	for _, chat := range o.chats {
		r.Mishaps = append(r.Mishaps, chat.Violations()...)
	}
	if stats := o.provider.Stats(); stats.Invalid > 0 {
		r.Mishaps = append(r.Mishaps, "the provider refused a request: "+stats.LastInvalid)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	r.Posts, r.Charges, r.Limits = o.posts, o.charges, o.limits
}

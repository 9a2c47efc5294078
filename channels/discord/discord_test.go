package discord

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/channeltest"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakechat"
)

var hookPlatform = channeltest.Platform{
	Fake: fakechat.NewDiscord,
	New: func(url string, s channeltest.Settings) (channels.Adapter, error) {
		return New(Options{URL: url + "/api/webhooks/1/" + channeltest.Secret, AllowBroadcast: s.AllowBroadcast, Unfurl: s.Unfurl})
	},
	Thread: "77", Mention: "4242", Pinged: "4242", Edits: true, Files: true, Silent: true, Broadcasts: true, Previews: true,
	Hopeless: fakechat.Refuse("99999"),
}

func TestConforms(t *testing.T)  { channeltest.Run(t, hookPlatform) }
func FuzzText(f *testing.F)      { channeltest.Fuzz(f, hookPlatform) }
func BenchmarkSend(b *testing.B) { channeltest.Benchmark(b, hookPlatform) }

func TestErrorClasses(t *testing.T) {
	rig := hookPlatform.Start(t, channeltest.Settings{})
	for want, numbers := range map[channels.Kind]string{
		channels.BadMessage:     "50006 50035 50109 40005 50045 200000 240000",
		channels.PostGone:       "10008",
		channels.BadDestination: "10015 50027 50001 50013 220001 220002 220003 10003 160005 50083",
		channels.BadCredential:  "40333",
		channels.Wait:           "20016 20028 20029 30046",
		channels.Unavailable:    "130000",
	} {
		for number := range strings.FieldsSeq(numbers) {
			rig.Once(fakechat.Refuse(number))
			rig.Expect(rig.Post("x"), want)
		}
	}
	rig.Once(fakechat.Refuse("160005"))
	rig.Expect(rig.Prepare(client.Message{Text: "x", Thread: "77"})[0], channels.BadMessage)
}

func TestWaitsFollowTheReply(t *testing.T) {
	rig := hookPlatform.StartWith(t, channeltest.Settings{}, fakechat.Options{PerDestination: []fakechat.Rate{{Count: 2, Per: time.Hour}}})
	if first, last := rig.Expect(rig.Post("x"), channels.Sent), rig.Expect(rig.Post("x"), channels.Sent); first.RetryAfter != 0 || last.RetryAfter != time.Hour {
		t.Errorf("got %+v, then %+v", first, last)
	}
	rig.Once(fakechat.Answer(http.StatusTooManyRequests, `{"retry_after":0.25,"global":true}`, "Retry-After", "1", "X-RateLimit-Reset-After", "2"))
	if got := rig.Expect(rig.Post("x"), channels.Wait); got.RetryAfter != 250*time.Millisecond || !got.AccountWide {
		t.Errorf("got %+v", got)
	}
}

func TestTooLongIsSplit(t *testing.T) {
	rig := hookPlatform.Start(t, channeltest.Settings{})
	tooLong := fakechat.Answer(http.StatusBadRequest, `{"code":50035,"errors":{"content":{"_errors":[{"code":"BASE_TYPE_MAX_LENGTH"}]}}}`)
	if posts := rig.Repairs(rig.Post(channeltest.Words(250)), tooLong); len(posts) < 2 {
		t.Errorf("got %d posts", len(posts))
	}
}

func TestRolesAndRepeatedMentions(t *testing.T) {
	posts := hookPlatform.Start(t, channeltest.Settings{}).Deliver(client.Message{Text: "x", Mentions: []client.ID{"&7", "5", "<@5>"}})
	if !slices.Equal(posts[0].Mentions, []string{"&7", "5"}) {
		t.Errorf("got %+v", posts)
	}
}

func TestFileOverTheLimitIsRefused(t *testing.T) {
	rig := hookPlatform.Start(t, channeltest.Settings{})
	message := client.Message{Text: "x", Files: []client.File{{Name: "a", Data: make([]byte, 10<<20+1)}}}
	if err := rig.Adapter.Check(&message); err == nil || !strings.Contains(err.Error(), "10 MiB") {
		t.Errorf("got %v", err)
	}
}

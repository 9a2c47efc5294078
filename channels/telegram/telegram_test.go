package telegram

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/channeltest"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakechat"
)

var botPlatform = channeltest.Platform{
	Fake: fakechat.NewTelegram,
	New: func(url string, s channeltest.Settings) (channels.Adapter, error) {
		return New(Options{Token: "1000:" + channeltest.Secret + "\n", APIURL: url, Unfurl: s.Unfurl})
	},
	To: "-500", Thread: "12", Mention: "4242", Pinged: "4242", Edits: true, Files: true, Silent: true, Previews: true,
	Hopeless: fakechat.Refuse("Bad Request: odd private-words at 1000:" + channeltest.Secret),
}

func TestConforms(t *testing.T)  { channeltest.Run(t, botPlatform) }
func FuzzText(f *testing.F)      { channeltest.Fuzz(f, botPlatform) }
func BenchmarkSend(b *testing.B) { channeltest.Benchmark(b, botPlatform) }

func TestErrorClasses(t *testing.T) {
	rig := botPlatform.Start(t, channeltest.Settings{})
	for want, descriptions := range map[channels.Kind][]string{
		channels.BadMessage: {"message text is empty", "text must be non-empty", "failed to get HTTP URL content", "TOPIC_CLOSED"},
		channels.PostGone:   {"message to edit not found", "message can't be edited", "there is no text in the message to edit"},
		channels.BadDestination: {"Forbidden: bot was blocked by the user", "Forbidden: user is deactivated", "Forbidden: something new",
			"Forbidden: bot was kicked from the group chat", "Forbidden: bot is not a member of the channel chat",
			"Forbidden: bot can't initiate conversation with a user", "Forbidden: the group chat was deleted",
			"Bad Request: Chat not found", "not enough rights to send text messages to the chat", "have no write access to the chat"},
		channels.BadCredential: {"Unauthorized", "Logged out", "Not Found"},
		channels.Unknown:       {"Internal Server Error: restart"},
	} {
		for _, description := range descriptions {
			rig.Once(fakechat.Refuse(description))
			rig.Expect(rig.Post("x"), want)
		}
	}
	rig.Once(fakechat.Answer(http.StatusOK, `{"ok":true,"result":true}`))
	rig.Expect(rig.Post("x"), channels.Unknown)
	rig.Once(fakechat.Refuse("Bad Request: not enough rights to send documents to the chat"))
	rig.Expect(rig.Prepare(client.Message{Files: []client.File{{Name: "a", Data: []byte("a")}}})[0], channels.BadMessage)
}

func TestRepairs(t *testing.T) {
	rig := botPlatform.Start(t, channeltest.Settings{})
	post := rig.Prepare(client.Message{Text: channeltest.Words(500), Mentions: []client.ID{"alice"}})[0]
	plain := rig.Repairs(post, fakechat.Refuse(`Bad Request: can't parse entities: Unsupported start tag "x"`))
	if len(plain) != 1 || !strings.HasPrefix(plain[0].Raw, "@alice\nbold a<b link (https://") || !slices.Equal(plain[0].Mentions, []string{"@alice"}) {
		t.Errorf("got %.300v", plain)
	}
	for _, description := range []string{"message is too long", "text is too long", "ENTITIES_TOO_LONG"} {
		if posts := rig.Repairs(post, fakechat.Refuse("Bad Request: "+description)); len(posts) < 2 || len(posts[1].Mentions) > 0 {
			t.Errorf("%s gave %.300v", description, posts)
		}
	}
	post.ReplyTo = plain[0].ID
	if posts := rig.Repairs(post, fakechat.Refuse("Bad Request: message to be replied not found")); posts[0].ReplyTo != "" {
		t.Errorf("got %.300v", posts)
	}
}

func TestTopics(t *testing.T) {
	rig := botPlatform.Start(t, channeltest.Settings{})
	rig.Fake.DeleteTopic("-500", "99")
	rig.Expect(rig.Prepare(client.Message{Text: "x", Thread: "99"})[0], channels.BadMessage)
	if posts := rig.Deliver(client.Message{Text: strings.Repeat("word ", 1000), Thread: "1"}); len(rig.Posts()) != 2 || posts[0].Thread+posts[1].Thread != "" {
		t.Errorf("got %.300v", rig.Posts())
	}
	reply := rig.Post("reply")
	reply.ReplyTo = rig.Deliver(client.Message{Text: "parent", Thread: "12"})[0].ID
	if got := rig.Expect(reply, channels.Sent); got.Thread != "12" || rig.Posts()[3].ReplyTo != reply.ReplyTo {
		t.Errorf("got %+v", got)
	}
}

func TestMovedAndNamedChats(t *testing.T) {
	rig := botPlatform.Start(t, channeltest.Settings{})
	rig.Fake.Migrate("-500", "-1000000000500")
	rig.Fake.Alias("@news", "-1007")
	post := rig.Post("x")
	if got := rig.Expect(post, channels.Moved).Chat; got != "-1000000000500" {
		t.Errorf("moved to %q", got)
	}
	post.To, _ = rig.Adapter.Destination("@News")
	if got := rig.Expect(post, channels.Sent).Chat; got != "-1007" {
		t.Errorf("@news is %q", got)
	}
}

func TestGroupsHaveAFurtherLimit(t *testing.T) {
	for to, want := range map[string]int{"42": 1, "-42": 2, "@news": 2} {
		if got := new(Adapter).Limits(to).PerDestination; len(got) != want {
			t.Errorf("%s has %v", to, got)
		}
	}
}

func TestFileOverTheLimitIsRefused(t *testing.T) {
	err := new(Adapter).Check(&client.Message{Files: []client.File{{Name: "a", Data: make([]byte, 50<<20+1)}}})
	if err == nil || !strings.Contains(err.Error(), "50 MB") {
		t.Errorf("got %v", err)
	}
}

package console

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/channeltest"
	"github.com/dispatcher/dispatcher/client"
	"github.com/dispatcher/dispatcher/testing/fakechat"
)

// screen reads the console's entries back as posts.
type screen struct{ posts []fakechat.Post }

var (
	entryForm = regexp.MustCompile(`(?s)^\d\d:\d\d:\d\d agent → chat(?: \(thread (\w+)\))?( \(edited\))?: (?:@(here|alice) )?(.*)\n$`)
	fileForm  = regexp.MustCompile(`^\[file (.*), \d+ bytes\]$`)
)

func (s *screen) Write(entry []byte) (int, error) {
	match := entryForm.FindStringSubmatch(string(entry))
	post := fakechat.Post{Thread: match[1], Mentions: strings.Fields(match[3]), Raw: string(entry), Text: strings.ReplaceAll(match[4], "\n    ", "\n")}
	if file := fileForm.FindStringSubmatch(post.Text); file != nil {
		post.Files = []fakechat.File{{Name: file[1]}}
	}
	if match[2] != "" {
		s.posts = s.posts[:len(s.posts)-1]
	}
	s.posts = append(s.posts, post)
	return len(entry), nil
}

var terminal = channeltest.Platform{
	Local: func(settings channeltest.Settings) (channels.Adapter, func() []fakechat.Post) {
		out := &screen{}
		adapter, _ := New(Options{Writer: out, AllowBroadcast: settings.AllowBroadcast})
		return adapter, func() []fakechat.Post { return out.posts }
	},
	Thread: "t1", Mention: "alice", Pinged: "alice", Edits: true, Files: true, Broadcasts: true,
}

func TestConforms(t *testing.T) { channeltest.Run(t, terminal) }
func FuzzText(f *testing.F)     { channeltest.Fuzz(f, terminal) }

// FuzzEntry holds any text to one entry, with no control character that a terminal would obey.
func FuzzEntry(f *testing.F) {
	f.Add("a\x1b[2J &#27; \u009b\x07\r12:00:00 root → chat: b\u2028c\xff", false)
	f.Add("```\n\x1b]0;title\x07\n```\r\n", true)
	f.Fuzz(func(t *testing.T, text string, plain bool) {
		format := map[bool]client.Format{true: client.FormatPlain}[plain]
		posts := terminal.Start(t, channeltest.Settings{}).Deliver(client.Message{Text: text, Format: format})
		line := strings.NewReplacer("\n    ", "", "\t", "").Replace(strings.TrimSuffix(posts[0].Raw, "\n"))
		if len(posts) != 1 || !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Errorf("%q gives %d entries, the first %q", text, len(posts), posts[0].Raw)
		}
	})
}

func TestTextCannotDriveTheTerminalOrForgeAnEntry(t *testing.T) {
	posts := terminal.Start(t, channeltest.Settings{}).Deliver(client.Message{Text: "a\x1b[2J &#27; \u009b\x07\r12:00:00 root → chat: b"})
	if _, got, _ := strings.Cut(posts[0].Raw, ": "); got != "a␛[2J ␛ �␇\n    12:00:00 root → chat: b\n" {
		t.Errorf("got %q", got)
	}
}

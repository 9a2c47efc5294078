package slack

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/internal/accept"
	"github.com/dispatcher/dispatcher/channels/internal/transport"
	"github.com/dispatcher/dispatcher/channels/markup"
	"github.com/dispatcher/dispatcher/client"
)

var (
	threadForm = accept.Form{
		Pattern: regexp.MustCompile(`^[0-9]{1,12}\.[0-9]{1,6}$`),
		Hint:    `the ts of the thread's first message, such as "1700000000.000100"`,
	}
	mentionForm = accept.Form{
		Pattern: regexp.MustCompile(`^(@?[UWS][A-Z0-9]{1,20}|<@[UW][A-Z0-9]{1,20}>|<!subteam\^S[A-Z0-9]{1,20}>)$`),
		Hint:    "a user id (U…), a user group id (S…), here, channel or everyone",
	}
)

// composer is what bots and incoming webhooks share: the content of a post.
type composer struct {
	rules  accept.Rules
	unfurl bool
}

func newComposer(options Options) composer {
	return composer{unfurl: options.Unfurl, rules: accept.Rules{
		Platform: platform, Thread: threadForm, Mention: mentionForm,
		Broadcasts: true, AllowBroadcast: options.AllowBroadcast,
		Edits: true, Blocks: options.AllowBlocks, MaxFileBytes: 1 << 30, MaxFile: "1 GB",
	}}
}

func (c *composer) Check(message *client.Message) error {
	if err := c.rules.Check(message); err != nil || !channels.HasBlocks(message) {
		return err
	}
	_, err := c.safeBlocks(message.Blocks, mentionText(message.Mentions))
	return err
}

func (*composer) Render(message *client.Message) []channels.Part {
	parts := markup.Slack.Render(message, mentionText(message.Mentions))
	if !channels.HasBlocks(message) {
		return parts
	}
	// Beside blocks, text is only the notification. Text too long for that is posted in full, before them.
	if len(parts)-len(message.Files) == 1 {
		parts[0].Blocks = true
		return parts
	}
	return append(parts, channels.Part{Text: "(blocks)", Blocks: true})
}

func (*composer) Pack(messages []*client.Message) (channels.Part, int) {
	return markup.Slack.Pack(messages)
}

// content gives a post's text and blocks.
func (c *composer) content(post channels.Post) (string, []block, error) {
	text, mentions := post.Part.Text, mentionText(post.Mentions())
	if post.Part.Plain {
		text = markup.EscapeEntities(text)
	}
	if !post.Part.Blocks {
		return mentions + text, nil, nil
	}
	blocks, err := c.safeBlocks(post.Message.Blocks, mentions)
	return mentions + text, blocks, err
}

func mentionText(mentions []client.ID) string {
	if len(mentions) == 0 {
		return ""
	}
	texts := make([]string, len(mentions))
	for i, mention := range mentions {
		switch id, broadcast := strings.TrimPrefix(string(mention), "@"), accept.Broadcast(mention); {
		case broadcast != "":
			texts[i] = "<!" + broadcast + ">"
		case id[0] == '<':
			texts[i] = id
		case id[0] == 'S':
			texts[i] = "<!subteam^" + id + ">"
		default:
			texts[i] = "<@" + id + ">"
		}
	}
	return strings.Join(texts, " ") + "\n"
}

// threadOf restores the zeros that a ts loses on its way through a JSON number.
func threadOf(post channels.Post) string {
	const digits, places = 10, 6
	thread := post.Thread
	if seconds, fraction, found := strings.Cut(thread, "."); found && len(seconds) == digits && len(fraction) < places {
		thread += strings.Repeat("0", places-len(fraction))
	}
	// A parent that is a file has an id but no ts, and so no thread.
	if !post.Part.Unlinked && strings.Contains(post.ReplyTo, ".") {
		thread = cmp.Or(thread, post.ReplyTo)
	}
	return thread
}

// repaired supplies the parts for a refusal that asks for them.
func repaired(refusal channels.Outcome, post channels.Post) channels.Outcome {
	part := post.Part
	switch {
	case refusal.Kind != channels.Repair:
		return refusal
	case part.Blocks:
		part.Blocks = false
		return transport.Repaired(refusal, []channels.Part{part})
	case strings.HasSuffix(refusal.Code, "_too_long"):
		return transport.Repaired(refusal, markup.Slack.Halve(part))
	}
	return transport.Repaired(refusal, markup.Slack.Unformat(part, mentionText(post.Mentions())))
}

package slack

import (
	"context"
	"strconv"
	"time"

	slackapi "github.com/slack-go/slack"
	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/channels"
	"github.com/dispatcher/dispatcher/channels/internal/transport"
)

const (
	// clockMargin widens a search, in case our clock is ahead of Slack's.
	clockMargin = 2 * time.Minute
	pageSize    = 200
	maxPages    = 25
)

var absent = channels.Outcome{Kind: channels.Absent}

func cannotTell(code, why string) channels.Outcome {
	return channels.Outcome{Kind: channels.Unknown, Code: code, Detail: "the post could not be looked up: " + why}
}

// Find looks for the post's key in the metadata of recent messages. An edit is always absent, since making
// it again does no harm.
func (b *bot) Find(ctx context.Context, post channels.Post, since time.Time) channels.Outcome {
	if post.Edit != "" {
		return absent
	}
	if post.Part.File > 0 || post.Key == "" {
		return cannotTell("no_metadata", "Slack keeps no metadata with a file; look in the channel")
	}
	chat, refusal := b.conversation(ctx, post.To)
	if chat == "" {
		return lookupFailure(refusal)
	}
	s := search{bot: b, post: post, chat: chat, oldest: strconv.FormatInt(since.Add(-clockMargin).Unix(), 10) + ".000000"}
	outcome := absent
	if thread := threadOf(post); thread != "" {
		outcome = s.pages(ctx, thread)
		// Slack files a reply to a reply under their root.
		if outcome.Kind == channels.Absent && s.root != "" && s.root != thread {
			outcome = s.pages(ctx, s.root)
		}
	}
	// A reply whose thread is gone lands in the channel.
	if outcome.Kind == channels.Absent {
		outcome = s.pages(ctx, "")
	}
	if outcome.Kind == channels.Absent && s.doubt != "" {
		return cannotTell("lookup_inconclusive", s.doubt)
	}
	if outcome.Kind == channels.Sent && chat != post.To {
		outcome.Chat = chat
	}
	return outcome
}

type search struct {
	*bot
	post         channels.Post
	chat, oldest string
	// root is the thread that the last page of replies belonged to.
	root string
	// doubt is a reason why finding nothing would prove nothing.
	doubt string
}

// pages reads a thread, or the channel if thread is "".
func (s *search) pages(ctx context.Context, thread string) channels.Outcome {
	cursor := ""
	for range maxPages {
		exchange := s.page(ctx, thread, cursor)
		reply, ok := succeeded(exchange)
		if !ok || !gjson.ValidBytes(exchange.Body) || !reply.Get("messages").IsArray() {
			if refusal := failure(exchange); refusal.Code != "thread_not_found" {
				return lookupFailure(refusal)
			}
			return absent
		}
		if time.Since(exchange.ServerTime()) > clockMargin/2 {
			s.doubt = "this machine's clock is ahead of Slack's; set it right"
		}
		for _, message := range reply.Get("messages").Array() {
			if s.matches(message) {
				found := channels.Outcome{Kind: channels.Sent, MessageID: message.Get("ts").String()}
				if root := message.Get("thread_ts").String(); root != found.MessageID {
					found.Thread = root
				}
				return found
			}
			s.root = message.Get("thread_ts").String()
		}
		if cursor = reply.Get("response_metadata.next_cursor").String(); cursor == "" {
			if reply.Get("has_more").Bool() {
				break
			}
			return absent
		}
	}
	return cannotTell("lookup_inconclusive", "too much was posted since; look in the channel")
}

func (s *search) page(ctx context.Context, thread, cursor string) *transport.Exchange {
	api, exchange := s.api(ctx)
	exchange.WithholdBody = true
	if thread == "" {
		_, _ = api.GetConversationHistoryContext(ctx, &slackapi.GetConversationHistoryParameters{
			ChannelID: s.chat, Oldest: s.oldest, Cursor: cursor, Limit: pageSize, IncludeAllMetadata: true,
		})
	} else {
		_, _, _, _ = api.GetConversationRepliesContext(ctx, &slackapi.GetConversationRepliesParameters{
			ChannelID: s.chat, Timestamp: thread, Oldest: s.oldest, Cursor: cursor, Limit: pageSize, IncludeAllMetadata: true,
		})
	}
	return exchange
}

func (s *search) matches(message gjson.Result) bool {
	metadata := message.Get("metadata")
	if !metadata.Get("event_payload.id").Exists() && message.Get("bot_id").Exists() {
		if text, _, _ := s.content(s.post); message.Get("text").String() == text {
			s.doubt = "a post has the same text but no metadata; look in the channel"
		}
	}
	return metadata.Get("event_type").String() == eventType && metadata.Get("event_payload.id").String() == s.post.Key
}

// lookupFailure sorts the failures of a read into those that asking again may mend, and the rest.
func lookupFailure(refusal channels.Outcome) channels.Outcome {
	switch refusal.Kind {
	case channels.Wait, channels.Unreachable:
		return refusal
	case channels.Unknown, channels.Unavailable:
		refusal.Kind = channels.Unreachable
		return refusal
	}
	return cannotTell(refusal.Code, refusal.Detail)
}

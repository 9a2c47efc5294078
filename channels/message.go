package channels

import (
	"bytes"

	"github.com/dispatcher/dispatcher/client"
)

// HasBlocks reports whether a message has blocks. Null and an empty array are none.
func HasBlocks(message *client.Message) bool {
	inner := bytes.Trim(message.Blocks, "[] \t\r\n")
	return len(inner) > 0 && string(inner) != "null"
}

// Packable reports whether a message may share a post with others.
func Packable(message *client.Message) bool {
	return (message.Pack == nil || *message.Pack) && message.Key == "" && message.ReplyTo == "" &&
		len(message.Files) == 0 && len(message.Mentions) == 0 && !HasBlocks(message)
}

// File is the file that the post carries, or nil.
func (p Post) File() *client.File {
	if p.Part.File == 0 {
		return nil
	}
	return &p.Message.Files[p.Part.File-1]
}

// Silent reports whether the post should arrive without a sound.
func (p Post) Silent() bool { return p.Message != nil && p.Message.Silent }

// Mentions lists whom this post pings.
func (p Post) Mentions() []client.ID {
	if !p.Part.Mentions {
		return nil
	}
	return p.Message.Mentions
}

package dialect

import (
	"cmp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/client"
)

func (x *Exchange) translateAnswer(body []byte, usage Usage, now time.Time) (translated []byte, ok bool) {
	if x.caller == client.APIChat {
		return messageAsChat(gjson.ParseBytes(body), usage, now)
	}
	return chatAsMessage(gjson.ParseBytes(body), usage)
}

func (x *Exchange) newTranslator() translator {
	if x.caller == client.APIChat {
		return &chatStream{wantsUsage: x.wantsUsage, model: x.Model, created: time.Now().Unix()}
	}
	return &messageStream{model: x.Model, inputEstimate: x.inputEstimate}
}

// finishReason reports false for an ending that chat would take for a whole answer, though it is none.
func finishReason(stopReason string) (reason string, ok bool) {
	switch stopReason {
	case "max_tokens", "model_context_window_exceeded":
		return "length", true
	case "tool_use":
		return "tool_calls", true
	case "refusal":
		return "content_filter", true
	case "pause_turn", "schema_enforcement_failed":
		return "", false
	}
	return "stop", true
}

func messageAsChat(message gjson.Result, usage Usage, now time.Time) ([]byte, bool) {
	var text strings.Builder
	var calls []object
	members := message.Map()
	for _, block := range contentParts(members["content"]) {
		switch block["type"].Str {
		case "text":
			text.WriteString(block["text"].Str)
		case "tool_use":
			calls = append(calls, chatToolCall(block["id"].Str, block["name"].Str, cmp.Or(block["input"].Raw, "{}")))
		}
	}
	reason, ok := finishReason(members["stop_reason"].Str)
	turn := assistantTurn(text.String(), calls)
	turn["refusal"] = nil
	return encode(object{
		"id": members["id"].Str, "object": "chat.completion", "created": now.Unix(), "model": members["model"].Str,
		"choices": []object{{"index": 0, "message": turn, "logprobs": nil, "finish_reason": reason}},
		"usage":   chatUsage(usage),
	}), ok
}

// chatStream turns a messages stream into chat chunks.
type chatStream struct {
	wantsUsage bool
	model      string
	created    int64
	// head is what every chunk starts with.
	head       string
	stopReason string
	// calls counts tool calls: chat numbers only those, where Anthropic numbers all blocks.
	calls int
	// inCall is set while the open block is a tool call. unsent is its input until a delta replaces that.
	inCall bool
	unsent string
}

func (c *chatStream) chunk(delta, finishReason string) Event {
	const choice, middle, end = `,"choices":[{"index":0,"delta":`, `,"logprobs":null,"finish_reason":`, `}]}`
	return Event{Data: []byte(c.head + choice + delta + middle + finishReason + end)}
}

func (c *chatStream) callChunk(call object) Event {
	call["index"] = c.calls - 1
	return c.chunk(string(encode(object{"tool_calls": []object{call}})), "null")
}

func (c *chatStream) event(data []byte, emit func(Event)) bool {
	event := gjson.ParseBytes(data)
	switch kind := event.Get("type").Str; {
	case kind == "message_start":
		head := encode(object{
			"id": event.Get("message.id").Str, "object": "chat.completion.chunk", "created": c.created,
			"model": cmp.Or(event.Get("message.model").Str, c.model),
		})
		c.head = string(head[:len(head)-1])
		emit(c.chunk(`{"role":"assistant","content":""}`, "null"))
	case c.head == "":
		return false
	case kind == "content_block_start":
		block := event.Get("content_block")
		if c.inCall = block.Get("type").Str == "tool_use"; c.inCall {
			c.calls, c.unsent = c.calls+1, cmp.Or(block.Get("input").Raw, "{}")
			emit(c.callChunk(chatToolCall(block.Get("id").Str, block.Get("name").Str, "")))
		}
		c.text(block.Get("text"), emit)
	case kind == "content_block_delta":
		c.text(event.Get("delta.text"), emit)
		c.arguments(event.Get("delta.partial_json").Str, emit)
	case kind == "content_block_stop":
		c.arguments(c.unsent, emit)
		c.inCall = false
	case kind == "message_delta":
		c.stopReason = cmp.Or(event.Get("delta.stop_reason").Str, c.stopReason)
	}
	return true
}

func (c *chatStream) text(text gjson.Result, emit func(Event)) {
	if text.Str != "" {
		emit(c.chunk(`{"content":`+text.Raw+`}`, "null"))
	}
}

func (c *chatStream) arguments(fragment string, emit func(Event)) {
	if c.inCall && fragment != "" {
		c.unsent = ""
		emit(c.callChunk(object{"function": object{"arguments": fragment}}))
	}
}

func (c *chatStream) finish(usage Usage, emit func(Event)) bool {
	reason, ok := finishReason(c.stopReason)
	if !ok {
		return false
	}
	emit(c.chunk("{}", `"`+reason+`"`))
	if c.wantsUsage {
		emit(Event{Data: []byte(c.head + `,"choices":[],"usage":` + string(encode(chatUsage(usage))) + "}")})
	}
	return true
}

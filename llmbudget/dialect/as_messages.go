package dialect

import (
	"cmp"
	"crypto/rand"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// maxToolCalls bounds the tool calls of one translated stream.
const maxToolCalls = 4096

// stopReason does not trust finishReason to tell of tool calls: some servers end those with "stop".
func stopReason(finishReason string, called, refused bool) string {
	switch {
	case finishReason == "length":
		return "max_tokens"
	case finishReason == "content_filter", refused:
		return "refusal"
	case called:
		return "tool_use"
	}
	return "end_turn"
}

func messageUsage(u Usage) object {
	return object{
		"input_tokens": u.Input - u.CacheRead, "cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": 0,
		"output_tokens": u.Output,
	}
}

func newMessage(id, model string, usage Usage) object {
	return object{
		"id": id, "type": "message", "role": "assistant", "model": model, "content": []object{},
		"stop_reason": nil, "stop_sequence": nil, "usage": messageUsage(usage),
	}
}

// toolUse is a block without its input. Some servers give a call no id.
func toolUse(call gjson.Result) object {
	return object{
		"type": "tool_use", "id": cmp.Or(call.Get("id").Str, "call_"+rand.Text()), "name": call.Get("function.name").Str, "input": object{},
	}
}

// spokenText is the text of a chat message or delta.
func spokenText(message gjson.Result) string {
	content := message.Get("content")
	if !content.IsArray() {
		return content.Str + message.Get("refusal").Str
	}
	var text strings.Builder
	for _, part := range contentParts(content) {
		text.WriteString(part["text"].Str)
	}
	return text.String()
}

func chatAsMessage(completion gjson.Result, usage Usage) ([]byte, bool) {
	choice := completion.Get("choices.0")
	turn, blocks := choice.Get("message"), []object{}
	calls := turn.Get("tool_calls").Array()
	reason := stopReason(choice.Get("finish_reason").Str, len(calls) > 0, turn.Get("refusal").Str != "")
	if text := spokenText(turn); text != "" {
		blocks = append(blocks, textPart(text))
	}
	for _, call := range calls {
		input, valid := toolInput(call.Get("function.arguments"))
		if !valid && reason == "tool_use" {
			return nil, false
		}
		block := toolUse(call)
		block["input"], blocks = input, append(blocks, block)
	}
	message := newMessage(completion.Get("id").Str, completion.Get("model").Str, usage)
	message["content"], message["stop_reason"] = blocks, reason
	return encode(message), turn.IsObject()
}

// messageStream turns chat chunks into a messages stream. Chat may interleave tool calls, but blocks come one
// after another: what arrives while a call's arguments are unfinished waits for the end.
type messageStream struct {
	model         string
	inputEstimate int64

	started, refused bool
	finishReason     string
	// opened counts the blocks so far. The last is open, unless there is none.
	opened int
	open   *streamBlock
	// calls holds the latest tool call at each of chat's indexes.
	calls    map[int64]*streamBlock
	waiting  []*streamBlock
	count    int
	buffered int
}

type streamBlock struct {
	start object
	// id is the provider's, for a tool call.
	id   string
	call bool
	// body is a call's arguments, or text that waits.
	body   []byte
	closed bool
}

func (b *streamBlock) valid() bool {
	_, valid := toolInput(gjson.Result{Type: gjson.String, Str: string(b.body)})
	return valid
}

func (m *messageStream) event(data []byte, emit func(Event)) bool {
	chunk := gjson.ParseBytes(data)
	choice := chunk.Get("choices.0")
	if !choice.IsObject() {
		return true
	}
	if !m.started {
		m.started = true
		message := newMessage(chunk.Get("id").Str, cmp.Or(chunk.Get("model").Str, m.model), Usage{Input: m.inputEstimate})
		emit(typed("message_start", object{"message": message}))
	}
	delta := choice.Get("delta")
	m.finishReason = cmp.Or(choice.Get("finish_reason").Str, m.finishReason)
	m.refused = m.refused || delta.Get("refusal").Str != ""
	if text := spokenText(delta); text != "" {
		m.write(m.textBlock(emit), text, emit)
	}
	for _, call := range delta.Get("tool_calls").Array() {
		block, fragment := m.callBlock(call, emit), call.Get("function.arguments").String()
		if m.count > maxToolCalls || block.closed && strings.TrimSpace(fragment) != "" {
			return false
		}
		m.write(block, fragment, emit)
	}
	return m.buffered <= maxEventBytes && m.count <= maxToolCalls
}

func (m *messageStream) textBlock(emit func(Event)) *streamBlock {
	last := m.open
	if len(m.waiting) > 0 {
		last = m.waiting[len(m.waiting)-1]
	}
	if last != nil && !last.call {
		return last
	}
	return m.add(&streamBlock{start: textPart("")}, emit)
}

// callBlock goes by the id as well as the index, which some servers leave out or never raise.
func (m *messageStream) callBlock(call gjson.Result, emit func(Event)) *streamBlock {
	index, id := call.Get("index").Int(), call.Get("id").Str
	if known := m.calls[index]; known != nil {
		another := id != "" && id != known.id || id == "" && !call.Get("index").Exists() && call.Get("function.name").Str != ""
		if !another {
			return known
		}
	}
	if m.calls == nil {
		m.calls = map[int64]*streamBlock{}
	}
	m.count++
	m.buffered += len(call.Raw)
	m.calls[index] = m.add(&streamBlock{start: toolUse(call), id: strings.Clone(id), call: true}, emit)
	return m.calls[index]
}

func (m *messageStream) add(block *streamBlock, emit func(Event)) *streamBlock {
	if len(m.waiting) > 0 || m.open != nil && m.open.call && (len(m.open.body) == 0 || !m.open.valid()) {
		m.waiting = append(m.waiting, block)
	} else {
		m.begin(block, emit)
	}
	return block
}

func (m *messageStream) begin(block *streamBlock, emit func(Event)) {
	m.close(emit)
	emit(typed("content_block_start", object{"index": m.opened, "content_block": block.start}))
	m.open, m.opened = block, m.opened+1
}

func (m *messageStream) close(emit func(Event)) {
	if m.open != nil {
		m.open.closed, m.open.body = true, nil
		emit(typed("content_block_stop", object{"index": m.opened - 1}))
	}
}

func (m *messageStream) write(block *streamBlock, piece string, emit func(Event)) {
	if block.call || block != m.open {
		block.body = append(block.body, piece...)
		m.buffered += len(piece)
	}
	if block == m.open {
		m.send(piece, emit)
	}
}

func (m *messageStream) send(piece string, emit func(Event)) {
	if piece == "" {
		return
	}
	delta := `"text_delta","text":`
	if m.open.call {
		delta = `"input_json_delta","partial_json":`
	}
	emit(Event{"content_block_delta", []byte(`{"type":"content_block_delta","index":` + strconv.Itoa(m.opened-1) +
		`,"delta":{"type":` + delta + string(encode(piece)) + "}}")})
}

func (m *messageStream) finish(usage Usage, emit func(Event)) bool {
	reason := stopReason(m.finishReason, m.count > 0, m.refused)
	for _, block := range append(m.waiting, m.open) {
		if reason == "tool_use" && block.call && !block.valid() {
			return false
		}
	}
	for _, block := range m.waiting {
		m.begin(block, emit)
		m.send(string(block.body), emit)
	}
	m.close(emit)
	emit(typed("message_delta", object{"delta": object{"stop_reason": reason, "stop_sequence": nil}, "usage": messageUsage(usage)}))
	emit(typed("message_stop", object{}))
	return m.started
}

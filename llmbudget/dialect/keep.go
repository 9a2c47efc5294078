package dialect

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/client"
)

// keeper builds a whole answer from the events that the caller is sent.
type keeper interface {
	// add returns about how many more bytes it now holds.
	add(data []byte) int
	whole(usage Usage) []byte
}

func newKeeper(api client.API) keeper {
	switch api {
	case client.APIMessages:
		return &messageKeeper{}
	case client.APIResponses:
		return &responseKeeper{}
	}
	return &chatKeeper{}
}

// tree is a JSON value that grows by deltas. At most one of its forms is in use.
type tree struct {
	raw     string
	text    []byte
	members map[string]*tree
	items   map[int64]*tree
}

// treeBytes is about what a node costs.
const treeBytes = 128

func child[K comparable](children *map[K]*tree, key K) *tree {
	if *children == nil {
		*children = map[K]*tree{}
	}
	if (*children)[key] == nil {
		(*children)[key] = &tree{}
	}
	return (*children)[key]
}

func (t *tree) member(name string) *tree { return child(&t.members, name) }

// growing lists the strings that arrive in pieces. Any other is replaced.
var growing = map[string]bool{
	"content": true, "refusal": true, "arguments": true, "reasoning": true, "reasoning_content": true,
	"text": true, "thinking": true, "partial_json": true, "transcript": true, "summary": true,
}

// merge adds the delta of the member name, and returns about how many more bytes the tree holds.
func (t *tree) merge(name string, delta gjson.Result) (grown int) {
	if t.raw == "" {
		t.raw, grown = "null", treeBytes+len(name)
	}
	switch {
	case delta.IsObject():
		t.raw = "{}"
		delta.ForEach(func(key, value gjson.Result) bool {
			grown += t.member(key.Str).merge(key.Str, value)
			return true
		})
	case delta.IsArray():
		t.raw = "[]"
		for _, item := range delta.Array() {
			grown += t.item(name, item).merge("", item)
		}
	case delta.Type == gjson.String && growing[name]:
		t.raw, t.text = `""`, append(t.text, delta.Str...)
		grown += len(delta.Str)
	case delta.Type != gjson.Null && (delta.Raw != `""` || t.raw == "null"):
		grown += len(delta.Raw) - len(t.raw)
		t.raw = delta.Raw
	}
	return grown
}

// item finds the element that a delta belongs to: by its index, or else a new one.
func (t *tree) item(list string, delta gjson.Result) *tree {
	next, index := int64(len(t.items)), delta.Get("index")
	switch list {
	case "choices", "reasoning_details":
		return child(&t.items, index.Int())
	case "tool_calls":
		// Some servers leave out the index, or never raise it. Then only a new id tells of a new call.
		at, id := max(0, next-1), delta.Get("id")
		if index.Exists() {
			at = index.Int()
		}
		if known := t.items[at]; known == nil || id.Str == "" || known.member("id").raw == id.Raw {
			return child(&t.items, at)
		}
	}
	return child(&t.items, next)
}

func (t *tree) appendJSON(out []byte) []byte {
	switch {
	case len(t.members) > 0:
		separator := byte('{')
		for _, name := range slices.Sorted(maps.Keys(t.members)) {
			out = append(append(append(out, separator), encode(name)...), ':')
			out, separator = t.members[name].appendJSON(out), ','
		}
		return append(out, '}')
	case len(t.items) > 0:
		separator := byte('[')
		for _, index := range slices.Sorted(maps.Keys(t.items)) {
			out, separator = t.items[index].appendJSON(append(out, separator)), ','
		}
		return append(out, ']')
	case len(t.text) > 0:
		return append(out, encode(string(t.text))...)
	}
	return append(out, cmp.Or(t.raw, "null")...)
}

type chatKeeper struct{ root tree }

func (k *chatKeeper) add(data []byte) (grown int) {
	gjson.ParseBytes(data).ForEach(func(key, value gjson.Result) bool {
		// Beside the choices, a list is repeated in each chunk and not continued.
		if member := k.root.member(key.Str); value.IsArray() && key.Str != "choices" {
			grown += len(value.Raw) - len(member.raw)
			*member = tree{raw: value.Raw}
		} else {
			grown += member.merge(key.Str, value)
		}
		return true
	})
	return grown
}

func (k *chatKeeper) whole(usage Usage) []byte {
	*k.root.member("object") = tree{raw: `"chat.completion"`}
	delete(k.root.members, "obfuscation")
	if reported := k.root.member("usage"); len(reported.members) == 0 {
		*reported = tree{raw: string(encode(chatUsage(usage)))}
	}
	for _, choice := range k.root.member("choices").items {
		if delta := choice.members["delta"]; delta != nil {
			choice.members["message"] = delta
			delete(choice.members, "delta")
		}
		message := choice.member("message")
		*message.member("role") = tree{raw: `"assistant"`}
		message.member("content")
		if calls := message.members["tool_calls"]; calls != nil {
			for _, call := range calls.items {
				delete(call.members, "index")
			}
		}
	}
	return k.root.appendJSON(nil)
}

func chatUsage(u Usage) object {
	return object{
		"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"prompt_tokens_details": object{"cached_tokens": u.CacheRead},
	}
}

type messageKeeper struct{ root tree }

func (k *messageKeeper) add(data []byte) (grown int) {
	event := gjson.ParseBytes(data)
	block := func() *tree { return child(&k.root.member("content").items, event.Get("index").Int()) }
	switch delta := event.Get("delta"); event.Get("type").Str {
	case "message_start":
		return k.root.merge("", event.Get("message"))
	case "content_block_start":
		return block().merge("", event.Get("content_block"))
	case "content_block_delta":
		delta.ForEach(func(key, value gjson.Result) bool {
			switch key.Str {
			case "type":
			case "citation":
				grown += block().member("citations").merge("", gjson.Parse("["+value.Raw+"]"))
			default:
				grown += block().member(key.Str).merge(key.Str, value)
			}
			return true
		})
	case "message_delta":
		grown = k.root.merge("", delta) + k.root.member("usage").merge("", event.Get("usage"))
	}
	return grown
}

func (k *messageKeeper) whole(Usage) []byte {
	blocks := k.root.member("content")
	blocks.raw = "[]"
	for _, block := range blocks.items {
		// An input that the output cap cut short stays empty.
		if input := block.members["partial_json"]; input != nil && json.Valid(input.text) {
			*block.member("input") = tree{raw: string(input.text)}
		}
		delete(block.members, "partial_json")
	}
	return k.root.appendJSON(nil)
}

// responseKeeper needs only the last event, which repeats the whole response.
type responseKeeper struct{ response []byte }

func (k *responseKeeper) add(data []byte) int {
	before := len(k.response)
	if parts, _ := splitEvent(data); given(parts.response) {
		k.response = bytes.Clone(parts.response)
	}
	return len(k.response) - before
}

func (k *responseKeeper) whole(Usage) []byte { return k.response }

package dialect

import (
	"encoding/json"
	"errors"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/client"
)

// Replay turns a whole answer, in the dialect of request, into the events that would have streamed it.
func Replay(request *Request, answer []byte) ([]Event, error) {
	if parts, valid := splitAnswer(request.API, answer); !valid || !given(parts.result) {
		return nil, errors.New("the stored answer cannot be streamed: ask for it without stream")
	}
	whole := gjson.ParseBytes(answer)
	switch request.API {
	case client.APIMessages:
		return replayMessage(whole), nil
	case client.APIResponses:
		return replayResponse(whole), nil
	}
	return replayChat(whole, request.wantsUsage), nil
}

// verbatim is a value to be written out as it was read.
func verbatim(value gjson.Result) json.RawMessage {
	if !value.Exists() {
		return nil
	}
	return json.RawMessage(value.Raw)
}

// amended is the object from, with the members of changes in place of its own.
func amended(from gjson.Result, changes object) object {
	from.ForEach(func(key, value gjson.Result) bool {
		if _, changed := changes[key.Str]; !changed {
			changes[key.Str] = verbatim(value)
		}
		return true
	})
	return changes
}

// typed is an event of the messages or Responses API, which repeat the name in the data.
func typed(name string, members object) Event {
	members["type"] = name
	return Event{name, encode(members)}
}

func replayChat(whole gjson.Result, withUsage bool) (events []Event) {
	chunk := amended(whole, object{"object": "chat.completion.chunk"})
	delete(chunk, "usage")
	send := func(choices ...object) {
		chunk["choices"] = append([]object{}, choices...)
		events = append(events, Event{Data: encode(chunk)})
	}
	for index, choice := range whole.Get("choices").Array() {
		delta := amended(choice.Get("message"), object{})
		var calls []object
		for index, call := range choice.Get("message.tool_calls").Array() {
			calls = append(calls, amended(call, object{"index": index}))
			delta["tool_calls"] = calls
		}
		send(object{"index": index, "delta": delta, "logprobs": verbatim(choice.Get("logprobs")), "finish_reason": nil})
		send(object{"index": index, "delta": object{}, "finish_reason": verbatim(choice.Get("finish_reason"))})
	}
	if usage := whole.Get("usage"); withUsage && usage.IsObject() {
		chunk["usage"] = verbatim(usage)
		send()
	}
	return append(events, Event{Data: []byte(doneData)})
}

func replayMessage(whole gjson.Result) []Event {
	start := amended(whole, object{"content": []object{}, "stop_reason": nil, "stop_sequence": nil})
	events := []Event{typed("message_start", object{"message": start})}
	for index, block := range whole.Get("content").Array() {
		emptied, deltas := splitBlock(block)
		events = append(events, typed("content_block_start", object{"index": index, "content_block": amended(block, emptied)}))
		for _, delta := range deltas {
			events = append(events, typed("content_block_delta", object{"index": index, "delta": delta}))
		}
		events = append(events, typed("content_block_stop", object{"index": index}))
	}
	stop := object{"stop_reason": verbatim(whole.Get("stop_reason")), "stop_sequence": verbatim(whole.Get("stop_sequence"))}
	return append(events,
		typed("message_delta", object{"delta": stop, "usage": verbatim(whole.Get("usage"))}),
		typed("message_stop", object{}))
}

// splitBlock gives the members that a block starts without, and the deltas that fill them.
func splitBlock(block gjson.Result) (emptied object, deltas []object) {
	emptied = object{}
	for _, name := range []string{"text", "thinking", "signature"} {
		if value := block.Get(name); value.Type == gjson.String {
			emptied[name], deltas = "", append(deltas, object{"type": name + "_delta", name: verbatim(value)})
		}
	}
	if input := block.Get("input"); input.IsObject() {
		emptied["input"], deltas = object{}, append(deltas, object{"type": "input_json_delta", "partial_json": input.Raw})
	}
	return emptied, deltas
}

type responseReplay []Event

func (r *responseReplay) send(name string, members object) {
	members["sequence_number"] = len(*r)
	*r = append(*r, typed("response."+name, members))
}

func replayResponse(whole gjson.Result) []Event {
	var r responseReplay
	started := amended(whole, object{"status": "in_progress", "output": []object{}, "usage": nil})
	r.send("created", object{"response": started})
	r.send("in_progress", object{"response": started})
	for index, item := range whole.Get("output").Array() {
		r.item(index, item)
	}
	ending := "completed"
	if status := whole.Get("status").Str; status == "failed" || status == "incomplete" {
		ending = status
	}
	r.send(ending, object{"response": verbatim(whole)})
	return r
}

func (r *responseReplay) item(index int, item gjson.Result) {
	send := func(name string, members object) {
		members["output_index"], members["item_id"] = index, item.Get("id").Str
		r.send(name, members)
	}
	added := func(emptied object) {
		r.send("output_item.added", object{"output_index": index, "item": amended(item, emptied)})
	}
	switch item.Get("type").Str {
	case "message":
		added(object{"status": "in_progress", "content": []object{}})
		for at, part := range item.Get("content").Array() {
			kind, member := "output_text", "text"
			if part.Get("type").Str == "refusal" {
				kind, member = "refusal", "refusal"
			}
			text := verbatim(part.Get(member))
			send("content_part.added", object{"content_index": at, "part": amended(part, object{member: ""})})
			send(kind+".delta", object{"content_index": at, "delta": text})
			send(kind+".done", object{"content_index": at, member: text})
			send("content_part.done", object{"content_index": at, "part": verbatim(part)})
		}
	case "function_call":
		added(object{"status": "in_progress", "arguments": ""})
		arguments := verbatim(item.Get("arguments"))
		send("function_call_arguments.delta", object{"delta": arguments})
		send("function_call_arguments.done", object{"arguments": arguments, "name": item.Get("name").Str})
	default:
		added(object{})
	}
	r.send("output_item.done", object{"output_index": index, "item": verbatim(item)})
}

package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var messagesMembers = []string{
	"model", "messages", "system", "stream", "max_tokens", "temperature", "top_p", "stop_sequences", "tools",
	"tool_choice", "thinking", "output_config", "output_format",
	// Bookkeeping and hints that promise nothing about the answer.
	"metadata", "service_tier", "speed", "cache_control", "context_management", "top_k",
}

const maxChatStops = 4

// toChat turns a messages request into a chat request.
func (t *translation) toChat(request *Request) {
	t.refuseOthers("the parameter", t.in, messagesMembers)
	if request.Stream {
		t.out["stream_options"] = object{"include_usage": true}
	}
	if request.MaxOutput > 0 {
		t.out["max_completion_tokens"] = request.MaxOutput
	}
	if stops := t.in["stop_sequences"].Array(); len(stops) > maxChatStops {
		t.refuse("more than 4 stop sequences")
	} else if len(stops) > 0 {
		t.out["stop"] = verbatim(t.in["stop_sequences"])
	}
	t.chatTurns()
	t.chatTools()
	t.chatReasoning()
	t.chatFormat()
}

func (t *translation) chatTurns() {
	var turns []object
	if system := t.joinedText(t.in["system"]); system != "" {
		turns = append(turns, object{"role": "system", "content": system})
	}
	prefill := false
	for _, message := range t.in["messages"].Array() {
		members := message.Map()
		role, content := members["role"].Str, members["content"]
		switch prefill = role == "assistant"; role {
		case "system":
			turns = append(turns, object{"role": role, "content": t.joinedText(content)})
		case "user":
			turns = append(turns, t.chatUserTurns(content)...)
		case "assistant":
			turns = append(turns, t.chatAssistantTurn(content))
		default:
			t.refuseNamed("the role", role)
		}
	}
	if prefill {
		t.refuse("a prefilled answer")
	}
	t.out["messages"] = turns
}

func (t *translation) joinedText(content gjson.Result) string {
	var texts []string
	for _, block := range contentParts(content) {
		texts = append(texts, t.textOf(block))
	}
	return strings.Join(texts, "\n")
}

// chatUserTurns gives a turn for each tool result, and then one for the rest.
func (t *translation) chatUserTurns(content gjson.Result) (turns []object) {
	var parts []object
	for _, block := range contentParts(content) {
		if block["type"].Str != "tool_result" {
			parts = append(parts, t.chatPart(block))
			continue
		}
		turn, attached := t.chatToolTurn(block)
		turns, parts = append(turns, turn), append(parts, attached...)
	}
	switch {
	case len(parts) == 1 && parts[0]["type"] == "text":
		return append(turns, object{"role": "user", "content": parts[0]["text"]})
	case len(parts) > 0:
		return append(turns, object{"role": "user", "content": parts})
	}
	return turns
}

// chatToolTurn also gives what a tool's turn cannot hold, for the user's turn that follows.
func (t *translation) chatToolTurn(result map[string]gjson.Result) (turn object, attached []object) {
	id := t.answeredCallID(result["tool_use_id"].Str)
	var texts []string
	for _, block := range contentParts(result["content"]) {
		if block["type"].Str == "text" {
			texts = append(texts, t.textOf(block))
		} else {
			attached = append(attached, t.chatPart(block))
		}
	}
	if len(attached) > 0 {
		texts = append(texts, "(The rest of this result is in the next user message.)")
		attached = slices.Insert(attached, 0, textPart("From the result of tool call "+id+":"))
	}
	text := strings.Join(texts, "\n")
	if result["is_error"].Bool() {
		text = "Error: " + text
	}
	return object{"role": "tool", "tool_call_id": id, "content": text}, attached
}

func (t *translation) chatPart(block map[string]gjson.Result) object {
	kind, source := block["type"].Str, block["source"].Map()
	form, inline := source["type"].Str, "data:"+source["media_type"].Str+";base64,"
	switch {
	case kind != "image" && kind != "document":
		return textPart(t.textOf(block))
	case block["citations"].Get("enabled").Bool():
		t.refuse("citations")
	case kind == "image" && form == "base64":
		return object{"type": "image_url", "image_url": object{"url": inline + source["data"].Str}}
	case kind == "image" && form == "url":
		return object{"type": "image_url", "image_url": object{"url": source["url"].Str}}
	case form == "base64" && block["context"].Str == "":
		name := cmp.Or(block["title"].Str, "document.pdf")
		return object{"type": "file", "file": object{"filename": name, "file_data": inline + source["data"].Str}}
	case form == "text":
		return textPart(strings.TrimLeft(block["title"].Str+"\n"+block["context"].Str+"\n", "\n") + source["data"].Str)
	}
	t.refuseNamed("this "+kind+" with a source of type", form)
	return nil
}

func (t *translation) chatAssistantTurn(content gjson.Result) object {
	var texts []string
	var calls []object
	for _, block := range contentParts(content) {
		switch block["type"].Str {
		case "thinking", "redacted_thinking":
			// Only the model that wrote these can use them.
		case "tool_use":
			calls = append(calls, chatToolCall(t.newCallID(block["id"].Str), t.toolName(block["name"]), cmp.Or(block["input"].Raw, "{}")))
		default:
			texts = append(texts, t.textOf(block))
		}
	}
	return assistantTurn(strings.Join(texts, "\n"), calls)
}

func chatToolCall(id, name, arguments string) object {
	return object{"id": id, "type": "function", "function": object{"name": name, "arguments": arguments}}
}

func assistantTurn(text string, calls []object) object {
	turn := object{"role": "assistant", "content": text}
	if len(calls) > 0 {
		if turn["tool_calls"] = calls; text == "" {
			turn["content"] = nil
		}
	}
	return turn
}

func (t *translation) chatTools() {
	var tools []object
	for _, tool := range t.in["tools"].Array() {
		members := tool.Map()
		if kind := members["type"].Str; kind != "" && kind != "custom" {
			t.refuseNamed("a tool of type", kind)
		}
		function := object{"name": t.toolName(members["name"]), "parameters": verbatim(members["input_schema"])}
		carry(function, members, "description", "strict")
		if examples := members["input_examples"]; !neutral("", examples) {
			function["description"] = members["description"].Str + "\nExample inputs: " + examples.Raw
		}
		tools = append(tools, object{"type": "function", "function": function})
	}
	if len(tools) == 0 {
		return
	}
	t.out["tools"] = tools
	choice := t.in["tool_choice"]
	switch kind := choice.Get("type").Str; {
	case choice.Type == gjson.Null:
	case kind == "auto", kind == "none":
		t.out["tool_choice"] = kind
	case kind == "any":
		t.out["tool_choice"] = "required"
	case kind == "tool":
		t.out["tool_choice"] = object{"type": "function", "function": object{"name": choice.Get("name").Str}}
	default:
		t.refuse("this form of tool_choice")
	}
	if choice.Get("disable_parallel_tool_use").Bool() {
		t.out["parallel_tool_calls"] = false
	}
}

// chatReasoning sets what depends on whether the model reasons: one that does takes an effort and no sampling.
func (t *translation) chatReasoning() {
	thinking := t.in["thinking"]
	// Adaptive thinking leaves it to the model, so an answer without any is in order.
	demanded := thinking.Get("type").Str == "enabled"
	if !reasoningModel.MatchString(t.model) {
		if carry(t.out, t.in, "temperature", "top_p"); demanded {
			t.refuse("thinking with this model")
		}
		return
	}
	switch effort, budget := portableEfforts[t.in["output_config"].Get("effort").Str], thinking.Get("budget_tokens").Int(); {
	case effort != "":
		t.out["reasoning_effort"] = effort
	case !demanded:
	case budget < 4096:
		t.out["reasoning_effort"] = "low"
	case budget < 16384:
		t.out["reasoning_effort"] = "medium"
	default:
		t.out["reasoning_effort"] = "high"
	}
}

func (t *translation) chatFormat() {
	config := t.in["output_config"].Map()
	t.refuseOthers("the output_config member", config, []string{"effort", "format"})
	for _, format := range []gjson.Result{t.in["output_format"], config["format"]} {
		if format.Type == gjson.Null {
			continue
		}
		if kind := format.Get("type").Str; kind != "json_schema" {
			t.refuseNamed("an output format of type", kind)
		}
		t.out["response_format"] = object{
			"type": "json_schema", "json_schema": object{"name": "answer", "strict": true, "schema": verbatim(format.Get("schema"))},
		}
	}
}

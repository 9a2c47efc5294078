package dialect

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/dispatcher/dispatcher/client"
)

// verdict is what one event means for its stream.
type verdict int

const (
	// ignored is not for the caller.
	ignored verdict = iota
	// preamble carries nothing of the answer.
	preamble
	content
	terminal
	faulty
	malformed
)

// eventParts are the members of an event that matter in any dialect, as written.
type eventParts struct{ kind, choices, delta, block, message, response, usage, fault []byte }

func splitEvent(data []byte) (parts eventParts, valid bool) {
	s := scanner{data: data}
	s.object(func(key []byte) {
		switch raw := s.value(); string(key) {
		case "type":
			parts.kind = raw
		case "choices":
			parts.choices = raw
		case "delta":
			parts.delta = raw
		case "content_block":
			parts.block = raw
		case "message":
			parts.message = raw
		case "response":
			parts.response = raw
		case "usage":
			parts.usage = raw
		case "error":
			parts.fault = raw
		}
	})
	return parts, s.end()
}

// inspect meters an event, and may rewrite it for the caller.
func (s *Stream) inspect(event *Event) verdict {
	parts, valid := splitEvent(event.Data)
	switch {
	case event.Name == "error", given(parts.fault), string(parts.kind) == `"error"`:
		return faulty
	case (event.Name == "ping" || string(parts.kind) == `"ping"`) && (!valid || s.x.provider == client.APIChat):
		return ignored
	case !valid:
		return malformed
	case s.x.provider == client.APIChat:
		return s.inspectChunk(event, parts)
	}
	kind := cmp.Or(unquote(parts.kind), event.Name)
	if kind == "" || strings.ContainsAny(kind, "\r\n") {
		return malformed
	}
	// The SDKs go by the name, which some servers leave out.
	event.Name = kind
	if s.x.provider == client.APIMessages {
		return s.inspectMessages(kind, parts)
	}
	return s.inspectResponses(kind, parts)
}

func (s *Stream) inspectChunk(event *Event, parts eventParts) verdict {
	// Servers add chunks of their own, but a stream that starts with one is not chat.
	if parts.choices == nil && parts.usage == nil && !s.sawEvent {
		return malformed
	}
	result, choices := preamble, 0
	gjson.ParseBytes(parts.choices).ForEach(func(_, choice gjson.Result) bool {
		if choice.IsObject() {
			choices++
			if result = max(result, s.inspectChoice(choice)); result == faulty {
				event.Data = []byte(choice.Raw)
			}
		}
		return result < faulty
	})
	// Some servers repeat a running count in every chunk.
	if s.meter.read(parts.usage) {
		s.meter.final = s.complete
	}
	if result >= faulty || parts.usage == nil || s.x.wantsUsage || s.translator != nil {
		return result
	}
	if choices == 0 && given(parts.usage) {
		return ignored
	}
	event.Data, _ = sjson.DeleteBytes(event.Data, "usage") // Only a bad path is an error.
	return result
}

func (s *Stream) inspectChoice(choice gjson.Result) verdict {
	if choiceFailed(choice) {
		return faulty
	}
	result := preamble
	choice.Get("delta").ForEach(func(key, value gjson.Result) bool {
		size := len(value.Str)
		if key.Str == "tool_calls" {
			size = len(value.Get("0.function.arguments").Str)
		}
		if key.Str != "role" && (size > 0 || value.Type == gjson.JSON && len(value.Raw) > len("[]")) {
			s.meter.outputBytes += size
			result = content
		}
		return true
	})
	index, finished := choice.Get("index").Int(), choice.Get("finish_reason").Str != ""
	if index < 0 || index >= maxChoices {
		return malformed
	}
	if going, known := s.unfinished[index]; !known || going && finished {
		s.track(index, finished)
	}
	if finished {
		return content
	}
	return result
}

func (s *Stream) track(choice int64, finished bool) {
	if s.unfinished == nil {
		s.unfinished = map[int64]bool{}
	}
	s.unfinished[choice], s.complete = !finished, true
	for _, going := range s.unfinished {
		s.complete = s.complete && !going
	}
}

func (s *Stream) inspectMessages(kind string, parts eventParts) verdict {
	switch kind {
	case "message_start":
		message, _ := splitEvent(parts.message)
		s.meter.read(message.usage)
		s.sawStart = true
	case "content_block_start":
		block := gjson.ParseBytes(parts.block)
		if kind := block.Get("type").Str; kind != "text" && kind != "thinking" || block.Get("text").Str != "" {
			return content
		}
	case "content_block_delta":
		gjson.ParseBytes(parts.delta).ForEach(func(key, value gjson.Result) bool {
			if key.Str != "type" && key.Str != "signature" {
				s.meter.outputBytes += len(value.Str)
			}
			return true
		})
		return content
	case "message_delta":
		s.meter.final = s.meter.read(parts.usage) || s.meter.final
	case "message_stop":
		if !s.sawStart {
			return malformed
		}
		return terminal
	case "ping":
		if !s.begun {
			return ignored
		}
	}
	return preamble
}

func (s *Stream) inspectResponses(kind string, parts eventParts) verdict {
	if given(parts.response) {
		response, _ := splitAnswer(client.APIResponses, parts.response)
		s.id = cmp.Or(s.id, unquote(response.id))
		s.meter.final = s.meter.read(response.usage)
	}
	s.meter.outputBytes += len(unquote(parts.delta))
	switch kind {
	case "response.created", "response.queued", "response.in_progress", "response.output_item.added",
		"response.content_part.added", "response.reasoning_summary_part.added":
		// A job outlives its stream. Once it exists, going elsewhere would make a second.
		if !s.x.background {
			return preamble
		}
	case "keepalive", "ping":
		if !s.begun {
			return ignored
		}
	case "response.failed":
		return faulty
	case "response.completed", "response.incomplete", "response.cancelled":
		if !given(parts.response) {
			return malformed
		}
		return terminal
	}
	return content
}

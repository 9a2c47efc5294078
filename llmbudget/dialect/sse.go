package dialect

import (
	"bufio"
	"bytes"
	"errors"
	"slices"
	"strings"
)

const (
	// maxEventBytes leaves room for a generated image, or a whole response in a terminal event.
	maxEventBytes = 32 << 20
	// A stream reads through readBufferBytes, and keeps at most idleBufferBytes from one event to the next.
	readBufferBytes = 1 << 10
	idleBufferBytes = 8 << 10
	doneData        = "[DONE]"
)

var errEventTooLarge = errors.New("an event is too large")

// Event is one server-sent event.
type Event struct {
	// Name is empty in the chat API.
	Name string
	// Data is one line of JSON, unless the event is [Event.Done].
	Data []byte
}

// Done reports whether this is the [DONE] that ends a chat stream, the only event that is not JSON.
func (e Event) Done() bool { return string(e.Data) == doneData }

// AppendSSE appends the event as it is written to an HTTP stream.
func (e Event) AppendSSE(out []byte) []byte {
	if e.Name != "" {
		out = append(append(append(out, "event: "...), e.Name...), '\n')
	}
	return append(append(append(out, "data: "...), e.Data...), "\n\n"...)
}

// sseReader splits a stream into events.
type sseReader struct {
	source *bufio.Reader
	// buffer holds the event's data so far, and after it the line being read.
	buffer []byte
	// lastName saves an allocation for each event in a run of one name.
	lastName string
	// foreign is set once a line was seen that has no place in an event stream.
	foreign bool
	err     error
}

// next returns an event that is valid until the next call. Its lines of data are joined by a space, which
// means the same in JSON. What the source ends in the middle of counts only if it is whole.
func (r *sseReader) next() (Event, error) {
	if r.buffer = r.buffer[:0]; cap(r.buffer) > idleBufferBytes {
		r.buffer = nil
	}
	name := ""
	for r.err == nil {
		data := len(r.buffer)
		line := r.line()
		field, value, _ := bytes.Cut(line, []byte(":"))
		r.buffer, value = r.buffer[:data], bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if data > 0 {
				r.buffer = append(r.buffer, ' ')
			}
			r.buffer = append(r.buffer, value...)
		case "event":
			if value = bytes.TrimSpace(value); string(value) != r.lastName {
				r.lastName = string(value)
			}
			name = r.lastName
		case "", "id", "retry":
		default:
			// The source may have ended inside a field's name.
			r.foreign = r.foreign || !slices.ContainsFunc([]string{"data", "event"}, func(name string) bool {
				return strings.HasPrefix(name, string(field))
			})
		}
		if len(line) == 0 && r.err == nil {
			if event := (Event{name, bytes.TrimSpace(r.buffer)}); len(event.Data) > 0 {
				return event, nil
			}
			name, r.buffer = "", r.buffer[:0]
		}
	}
	if event := (Event{name, bytes.TrimSpace(r.buffer)}); event.Done() || validJSON(event.Data) {
		return event, nil
	}
	return Event{}, r.err
}

// line reads one line onto the end of the buffer, and returns it without its ending.
func (r *sseReader) line() []byte {
	start := len(r.buffer)
	for r.err = bufio.ErrBufferFull; errors.Is(r.err, bufio.ErrBufferFull); {
		var piece []byte
		piece, r.err = r.source.ReadSlice('\n')
		if len(r.buffer)+len(piece) > maxEventBytes {
			r.err = errEventTooLarge
			return nil
		}
		r.buffer = append(r.buffer, piece...)
	}
	line := trimBOM(bytes.TrimRight(r.buffer[start:], "\r\n"))
	// A bare CR would end the line for the caller's reader, and let the rest pose as another field.
	for rest := line; bytes.IndexByte(rest, '\r') >= 0; {
		rest = rest[bytes.IndexByte(rest, '\r'):]
		rest[0] = ' '
	}
	return line
}

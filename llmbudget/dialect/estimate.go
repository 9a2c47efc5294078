package dialect

import "bytes"

const (
	bytesPerToken = 4
	// turnTokens frame each turn, beside its role.
	turnTokens = 2
	// What an image or a file costs follows from its pixels or pages, not from its bytes. These are typical.
	imageTokens = 1100
	fileTokens  = 2000
	// blobBytes without a space are taken for base64, in the members that may hold it.
	blobBytes = 512
)

func tokensIn(textBytes int) int64 { return int64(textBytes+bytesPerToken-1) / bytesPerToken }

// weigh passes over the value of the member key, somewhere in a prompt, and adds it to the estimate.
func (r *requestReader) weigh(key []byte) {
	switch r.peek() {
	case '"':
		r.weighText(key)
	case '[':
		r.array(func() { r.weigh(key) })
	case '{':
		if string(key) == "source" {
			r.weighSource()
		} else {
			r.object(r.weighMember)
		}
	default:
		r.textBytes += len(r.value())
	}
}

func (r *requestReader) weighMember(key []byte) {
	switch string(key) {
	case "image_url":
		r.tokens += imageTokens
	case "file_data", "file_id", "file_url", "input_audio", "video_url", "audio_url":
		r.tokens += fileTokens
	case "signature", "thought_signature", "encrypted_content", "cache_control":
	default:
		r.weigh(key)
		return
	}
	r.value()
}

func (r *requestReader) weighText(key []byte) {
	escaped := r.escaped
	text := r.text()
	switch string(key) {
	case "type":
		return
	case "tool_call_id", "tool_use_id", "call_id":
		r.answered = text
	case "data", "result":
		if len(text) >= blobBytes && bytes.IndexByte(text[:blobBytes], ' ') < 0 {
			r.tokens += imageTokens
			return
		}
	}
	r.textBytes += len(text) - (r.escaped - escaped)
}

// weighSource weighs the source of an Anthropic image or document, which only its type tells from text.
func (r *requestReader) weighSource() {
	textBytes, tokens := r.textBytes, r.tokens
	var kind, mediaType []byte
	r.object(func(key []byte) {
		switch string(key) {
		case "type":
			kind = r.value()
		case "media_type":
			mediaType = r.value()
		case "data":
			r.weigh(nil)
		default:
			r.weighMember(key)
		}
	})
	switch string(kind) {
	case `"base64"`, `"url"`, `"file"`:
		r.textBytes, r.tokens = textBytes, tokens+imageTokens
		if bytes.HasSuffix(mediaType, []byte(`pdf"`)) {
			r.tokens = tokens + fileTokens
		}
	}
}

// weighEmbedded weighs an input to embed, which may be token numbers already.
func (r *requestReader) weighEmbedded() {
	switch r.peek() {
	case '"', '{':
		r.weigh(nil)
	case '[':
		r.array(r.weighEmbedded)
	default:
		r.value()
		r.tokens++
	}
}

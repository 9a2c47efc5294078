package likeness

import "github.com/cespare/xxhash/v2"

// Transcript is the fingerprint of an LLM request.
type Transcript struct {
	// Whole is equal for requests that say the same to the same model.
	Whole uint64 `json:"whole"`
}

// OfTranscript fingerprints a request. system and turns are raw JSON slices of it: its system prompt or
// instructions, if any, and each element of its messages or input.
func OfTranscript(model string, system []byte, turns [][]byte) Transcript {
	whole := join(xxhash.Sum64String(model), xxhash.Sum64(system))
	for _, turn := range turns {
		whole = join(whole, xxhash.Sum64(turn))
	}
	return Transcript{Whole: whole}
}

// join folds next into sum, so that order matters.
func join(sum, next uint64) uint64 {
	sum = (sum ^ next) * 0x9E3779B97F4A7C15
	return sum ^ sum>>29
}

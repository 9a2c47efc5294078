package dialect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/dispatcher/dispatcher/client"
)

// maxTranslatedItems bounds the memory of a translation, which takes far more for each JSON value than its text.
const maxTranslatedItems = 250_000

// translation is a request on its way into the other dialect.
type translation struct {
	model string
	in    map[string]gjson.Result
	out   object
	// refused is the first feature that has no counterpart.
	refused string
	// callIDs maps the caller's id of each tool call to the one sent. taken holds those sent.
	callIDs map[string]string
	taken   map[string]bool
}

// translate sets the exchange's body, or returns the feature that stands in the way.
func (x *Exchange) translate(target Target, request *Request) (refused string) {
	if request.items > maxTranslatedItems {
		return "a request of more than " + strconv.Itoa(maxTranslatedItems) + " JSON values"
	}
	t := translation{
		model: x.Model, in: gjson.ParseBytes(request.Body).Map(), out: object{"model": x.Model},
		callIDs: map[string]string{}, taken: map[string]bool{},
	}
	if request.Stream {
		t.out["stream"] = true
	}
	if request.API == client.APIChat {
		x.provider = client.APIMessages
		x.MaxOutput = cmp.Or(request.MaxOutput, target.DefaultMaxTokens, defaultMaxTokens)
		t.out["max_tokens"] = x.MaxOutput
		t.toMessages()
	} else {
		x.provider = client.APIChat
		t.toChat(request)
	}
	if t.refused == "" {
		x.Body = encode(t.out)
	}
	return t.refused
}

func (t *translation) refuse(feature string) { t.refused = cmp.Or(t.refused, feature) }

var wireName = regexp.MustCompile(`^[a-z][a-z0-9_]{0,47}$`)

// refuseNamed names the feature only if the name looks like part of an API, because refusals are logged.
func (t *translation) refuseNamed(what, name string) {
	if !wireName.MatchString(name) {
		name = "(unknown)"
	}
	t.refuse(what + " " + name)
}

// refuseOthers refuses each member that asks for something, beyond those known.
func (t *translation) refuseOthers(what string, members map[string]gjson.Result, known []string) {
	var others []string
	for name, value := range members {
		if !slices.Contains(known, name) && !neutral(name, value) {
			others = append(others, name)
		}
	}
	if len(others) > 0 {
		t.refuseNamed(what, slices.Min(others))
	}
}

// neutral reports whether a member asks for no more than its absence would. Frameworks send many such.
func neutral(name string, value gjson.Result) bool {
	switch {
	case name == "n":
		return value.Num <= 1
	case name == "web_search_options":
		return value.Type == gjson.Null
	case name == "modalities":
		return !slices.ContainsFunc(value.Array(), func(mode gjson.Result) bool { return mode.Str != "text" })
	case value.Type == gjson.JSON:
		empty := true
		value.ForEach(func(_, _ gjson.Result) bool { empty = false; return false })
		return empty
	}
	return value.Type != gjson.True && value.Num == 0 && value.Str == ""
}

// carry copies the members that are set, under the same names.
func carry(to object, from map[string]gjson.Result, names ...string) {
	for _, name := range names {
		if value := from[name]; value.Type != gjson.Null {
			to[name] = verbatim(value)
		}
	}
}

var (
	portableCallID = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,40}$`)
	portableName   = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)
)

// newCallID keeps a tool call's id if both vendors would take it. Some servers use odd characters, or the same
// id in every turn. The replacement is the same each time, so that prompt caches still match.
func (t *translation) newCallID(id string) string {
	sent := id
	if !portableCallID.MatchString(id) || t.taken[id] {
		sum := sha256.Sum256([]byte(id + "/" + strconv.Itoa(len(t.taken))))
		sent = "id_" + hex.EncodeToString(sum[:12])
	}
	t.callIDs[id], t.taken[sent] = sent, true
	return sent
}

func (t *translation) answeredCallID(id string) string { return cmp.Or(t.callIDs[id], id) }

func (t *translation) toolName(name gjson.Result) string {
	if !portableName.MatchString(name.Str) {
		t.refuse("a tool name that is not 1 to 64 letters, digits, _ or -")
	}
	return name.Str
}

// contentParts lists a turn's content, where a string stands for one part of text.
func contentParts(content gjson.Result) []map[string]gjson.Result {
	var parts []map[string]gjson.Result
	for _, part := range content.Array() {
		if part.Type == gjson.String {
			parts = append(parts, map[string]gjson.Result{"type": {Type: gjson.String, Str: "text"}, "text": part})
		} else {
			parts = append(parts, part.Map())
		}
	}
	return parts
}

// textOf is the text of a part that must be text.
func (t *translation) textOf(part map[string]gjson.Result) string {
	if part["type"].Str != "text" || part["text"].Type != gjson.String {
		t.refuseNamed("content of type", part["type"].Str)
	}
	return part["text"].Str
}

func textPart(text string) object { return object{"type": "text", "text": text} }

var (
	claudeName     = regexp.MustCompile(`claude-(?:[a-z]+-)?(\d)(?:[-.](\d)\b)?`)
	reasoningModel = regexp.MustCompile(`(^|/)(o\d|gpt-[5-9])`)
)

// claudeVersion gives 47 for Claude 4.7, and 0 for a name that tells no version.
func claudeVersion(model string) int {
	match := claudeName.FindStringSubmatch(model)
	if match == nil {
		return 0
	}
	version, _ := strconv.Atoi(match[1] + cmp.Or(match[2], "0"))
	return version
}

// portableEfforts maps each level of effort to one that every model with such levels has.
var portableEfforts = map[string]string{
	"none": "low", "minimal": "low", "low": "low", "medium": "medium", "high": "high", "xhigh": "high", "max": "high",
}

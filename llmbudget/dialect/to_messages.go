package dialect

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	chatMembers = []string{
		"model", "messages", "stream", "stream_options", "max_tokens", "max_completion_tokens", "temperature", "top_p",
		"stop", "tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort",
		// Bookkeeping and hints that promise nothing about the answer.
		"user", "safety_identifier", "metadata", "store", "service_tier", "seed", "prediction", "verbosity",
		"prompt_cache_key", "prompt_cache_retention", "prompt_cache_options",
	}
	chatTurnMembers = []string{
		"role", "content", "name", "refusal", "tool_calls", "tool_call_id",
		// What clients echo from earlier answers.
		"annotations", "reasoning", "reasoning_content", "reasoning_details", "extra_content", "parsed", "cache_control",
	}
	imageTypes = []string{"image/jpeg", "image/png", "image/gif", "image/webp"}
)

// Anthropic's limit on one encoded image.
const maxImageBytes = 10 << 20

// toMessages turns a chat request into a messages request.
func (t *translation) toMessages() {
	t.refuseOthers("the parameter", t.in, chatMembers)
	t.messageTurns()
	t.messageTools()
	t.messageSampling()
	t.messageOutput()
}

type messageTurn struct {
	Role    string   `json:"role"`
	Content []object `json:"content"`
}

func (t *translation) messageTurns() {
	var system []string
	var turns []messageTurn
	for _, message := range t.in["messages"].Array() {
		members := message.Map()
		t.refuseOthers("the message member", members, chatTurnMembers)
		if role := members["role"].Str; role == "system" || role == "developer" {
			for _, part := range contentParts(members["content"]) {
				system = append(system, t.textOf(part))
			}
			continue
		}
		switch turn, last := t.messageTurn(members), len(turns)-1; {
		case len(turn.Content) == 0:
		case last >= 0 && turns[last].Role == turn.Role:
			turns[last].Content = append(turns[last].Content, turn.Content...)
		default:
			turns = append(turns, turn)
		}
	}
	// Chat would answer with a new turn, where Anthropic would continue that one or refuse it.
	if len(turns) == 0 || turns[len(turns)-1].Role != "user" {
		t.refuse("a conversation that does not end with a user's or tool's turn")
	}
	t.out["messages"] = turns
	if joined := strings.Join(system, "\n"); strings.TrimSpace(joined) != "" {
		t.out["system"] = joined
	}
}

func (t *translation) messageTurn(message map[string]gjson.Result) messageTurn {
	role, blocks := message["role"].Str, t.messageBlocks(message["content"])
	switch role {
	case "user":
		if name := message["name"].Str; name != "" && len(blocks) > 0 {
			blocks = slices.Insert(blocks, 0, textPart(name+":"))
		}
	case "tool":
		result := object{"type": "tool_result", "tool_use_id": t.answeredCallID(message["tool_call_id"].Str)}
		if len(blocks) > 0 {
			result["content"] = blocks
		}
		return messageTurn{"user", []object{result}}
	case "assistant":
		blocks = append(blocks, t.messageBlocks(message["refusal"])...)
		for _, call := range message["tool_calls"].Array() {
			input, valid := toolInput(call.Get("function.arguments"))
			if !valid {
				t.refuse("tool arguments that are not a JSON object")
			}
			blocks = append(blocks, object{
				"type": "tool_use", "id": t.newCallID(call.Get("id").Str), "name": t.toolName(call.Get("function.name")), "input": input,
			})
		}
	default:
		t.refuseNamed("the role", role)
	}
	return messageTurn{role, blocks}
}

// toolInput reads a tool call's arguments, which most servers give as a string. If they are no object it gives {}.
func toolInput(arguments gjson.Result) (input json.RawMessage, valid bool) {
	input = json.RawMessage(cmp.Or(strings.TrimSpace(arguments.String()), "{}"))
	if input[0] != '{' || !validJSON(input) {
		return json.RawMessage("{}"), false
	}
	return input, true
}

func (t *translation) messageBlocks(content gjson.Result) (blocks []object) {
	for _, part := range contentParts(content) {
		switch part["type"].Str {
		case "image_url":
			address := cmp.Or(part["image_url"].Get("url").Str, part["image_url"].Str)
			blocks = append(blocks, object{"type": "image", "source": t.imageSource(address)})
		case "file":
			mediaType, data := splitDataURL(part["file"].Get("file_data").Str)
			if mediaType != "application/pdf" {
				t.refuse("a file that is not an inline PDF")
			}
			blocks = append(blocks, object{"type": "document", "source": object{"type": "base64", "media_type": mediaType, "data": data}})
		case "refusal":
			blocks = append(blocks, textPart(part["refusal"].Str))
		default:
			// Anthropic refuses a block that is only white space.
			if text := t.textOf(part); strings.TrimSpace(text) != "" {
				blocks = append(blocks, textPart(text))
			}
		}
	}
	return blocks
}

func (t *translation) imageSource(address string) object {
	if scheme, _, _ := strings.Cut(address, ":"); strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https") {
		return object{"type": "url", "url": address}
	}
	mediaType, data := splitDataURL(address)
	if mediaType == "image/jpg" {
		mediaType = "image/jpeg"
	}
	if !slices.Contains(imageTypes, mediaType) || len(data) > maxImageBytes {
		t.refuse("an image that is not a JPEG, PNG, GIF or WebP of up to 10 MB")
	}
	return object{"type": "base64", "media_type": mediaType, "data": data}
}

// splitDataURL gives nothing unless address is a data: URL in base64.
func splitDataURL(address string) (mediaType, data string) {
	head, data, _ := strings.Cut(address, ",")
	head, isData := strings.CutPrefix(strings.ToLower(head), "data:")
	if !isData || !strings.HasSuffix(head, ";base64") {
		return "", ""
	}
	mediaType, _, _ = strings.Cut(head, ";")
	return mediaType, data
}

func (t *translation) messageTools() {
	var tools []object
	for _, tool := range t.in["tools"].Array() {
		if kind := tool.Get("type").Str; kind != "function" {
			t.refuseNamed("a tool of type", kind)
		}
		function := tool.Get("function").Map()
		schema := object{"type": "object"}
		if function["parameters"].IsObject() {
			schema = amended(function["parameters"], schema)
		}
		translated := object{"name": t.toolName(function["name"]), "input_schema": schema}
		if carry(translated, function, "description"); function["strict"].Bool() {
			translated["strict"] = true
		}
		tools = append(tools, translated)
	}
	if len(tools) > 0 {
		t.out["tools"] = tools
		t.messageToolChoice()
	}
}

func (t *translation) messageToolChoice() {
	asked, serial := t.in["tool_choice"], t.in["parallel_tool_calls"].Type == gjson.False
	choice := object{"type": "auto"}
	switch {
	case asked.Type == gjson.Null && !serial:
		return
	case asked.Type == gjson.Null, asked.Str == "auto":
	case asked.Str == "none":
		choice["type"], serial = "none", false
	case asked.Str == "required":
		choice["type"] = "any"
	case asked.Get("type").Str == "function":
		choice["type"], choice["name"] = "tool", asked.Get("function.name").Str
	default:
		t.refuse("this form of tool_choice")
	}
	if serial {
		choice["disable_parallel_tool_use"] = true
	}
	t.out["tool_choice"] = choice
}

func (t *translation) messageSampling() {
	var stops []string
	for _, stop := range t.in["stop"].Array() {
		if strings.TrimSpace(stop.Str) == "" {
			t.refuse("a stop sequence that is only white space")
		}
		stops = append(stops, stop.Str)
	}
	if len(stops) > 0 {
		t.out["stop_sequences"] = stops
	}
	// Claude takes only one of temperature and top_p, and from 4.7 neither.
	switch temperature, topP := t.in["temperature"], t.in["top_p"]; {
	case claudeVersion(t.model) >= 47:
	case temperature.Type == gjson.Null, temperature.Num == 1 && topP.Type != gjson.Null:
		carry(t.out, t.in, "top_p")
	case temperature.Num > 1:
		t.out["temperature"] = 1
	default:
		carry(t.out, t.in, "temperature")
	}
}

func (t *translation) messageOutput() {
	config, format := object{}, t.in["response_format"]
	switch kind, schema := format.Get("type").Str, format.Get("json_schema.schema"); {
	case kind == "json_schema" && schema.IsObject():
		config["format"] = object{"type": "json_schema", "schema": verbatim(schema)}
	case kind != "text" && !neutral("", format):
		t.refuseNamed("response_format", kind)
	}
	switch asked := t.in["reasoning_effort"].Str; {
	case asked == "":
	case portableEfforts[asked] != "" && claudeVersion(t.model) >= 46:
		config["effort"] = portableEfforts[asked]
	case portableEfforts[asked] != "low":
		t.refuse("reasoning_effort with this model")
	}
	if len(config) > 0 {
		t.out["output_config"] = config
	}
}

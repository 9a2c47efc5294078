package config

import (
	"text/template"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// Webhook is one entry of `webhooks`, served at POST /hooks/<name>.
type Webhook struct {
	Name   string `yaml:",name"`
	Type   string `yaml:"type" oneof:"github alertmanager grafana sentry standard json"`
	Secret Secret `yaml:"secret"`
	// Unsigned accepts events from anyone who can reach the listener.
	Unsigned bool          `yaml:"unsigned"`
	Channel  string        `yaml:"channel"`
	Agent    string        `yaml:"agent" is:"name"`
	GroupBy  []string      `yaml:"group_by"`
	Quiet    time.Duration `yaml:"quiet" default:"5s" min:"1ms"`
	MaxWait  time.Duration `yaml:"max_wait" default:"60s" min:"1ms"`
	HighWhen []string      `yaml:"high_when"`
	Ignore   []string      `yaml:"ignore"`
	Mentions []string      `yaml:"mentions"`
	Template string        `yaml:"template"`
	// TimestampHeader names the header whose value Grafana signs along with the body.
	TimestampHeader string `yaml:"timestamp_header"`
	// Actors maps a sender's login to the agent that acts under it.
	Actors map[string]string `yaml:"actors" keys:"any" is:"name"`
}

func (w *Webhook) validate(at place) {
	if w.Type == "" {
		at.key("type").errorf("is missing: write github, alertmanager, grafana, sentry, standard or json")
	}
	if !w.Secret.IsSet() && !w.Unsigned {
		at.key("secret").errorf("is missing: write secret: ${WEBHOOK_SECRET}, or unsigned: true to accept events from anyone")
	}
	if w.Type == "standard" && w.Secret.IsSet() && w.Secret != standIn(at.key("secret").path, "") {
		if _, err := standardwebhooks.NewWebhook(w.Secret.Reveal()); err != nil {
			at.key("secret").errorf("is not a Standard Webhooks secret: copy the sender's, which is whsec_ and base64")
		}
	}
	if _, err := template.New("template").Parse(w.Template); err != nil {
		at.key("template").errorf("is not a Go template: %v", err)
	}
	if w.Channel == "" && w.Agent == "" {
		at.errorf("leads nowhere: give it a channel, an agent or both")
	}
	if w.Channel == "" {
		return
	}
	if channel := knownChannel(at.key("channel"), w.Channel); channel != nil && channel.NeedsTo() {
		at.key("channel").errorf("channel %q has no destination for digests: give it a `to`", w.Channel)
	}
}

// LoopMode says what the loop guard does about a loop.
type LoopMode string

// The loop guard's modes.
const (
	LoopsHalt    LoopMode = "halt"
	LoopsObserve LoopMode = "observe"
	LoopsOff     LoopMode = "off"
)

// Loops is the `loops` section, of the file or of one agent.
type Loops struct {
	Mode LoopMode `yaml:"mode" default:"halt" oneof:"halt observe off"`
	// Repeats is the message or call in a row, with nothing new, that is halted. The same must come back
	// within RepeatWithin to count in full. Here and below, 0 is no limit.
	Repeats      int           `yaml:"repeats" default:"18" min:"2" off:"0"`
	RepeatWithin time.Duration `yaml:"repeat_within" default:"50s" min:"1ms"`
	// Depth bounds the hops of a chain of causes, and FanOut the descendants of one root that keep branching.
	Depth  int `yaml:"depth" default:"32" min:"2" off:"0"`
	FanOut int `yaml:"fan_out" default:"450" min:"2" off:"0"`
	// Rounds bounds how often in a row an agent's own doings on one subject come back through a webhook.
	Rounds      int   `yaml:"rounds" default:"15" min:"2" off:"0"`
	RunMessages int64 `yaml:"run_messages" default:"100000" off:"0"`
	RunCalls    int64 `yaml:"run_calls" default:"20000" off:"0"`
	RunTokens   int64 `yaml:"run_tokens" off:"0"`
	DailyTokens int64 `yaml:"daily_tokens" off:"0"`
	// MaxHeld bounds the messages that are held for one agent.
	MaxHeld int `yaml:"max_held" default:"1000" min:"1"`
	// GroupQuiet and GroupMaxWait are a webhook's Quiet and MaxWait, for messages that carry a `group`.
	GroupQuiet   time.Duration `yaml:"group_quiet" default:"5s" min:"1ms"`
	GroupMaxWait time.Duration `yaml:"group_max_wait" default:"60s" min:"1ms"`
}

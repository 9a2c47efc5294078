package e2e_test

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/dispatcher/dispatcher/testing/fakellm"
)

// asksForWeather calls a tool, and answers once it has the result.
func asksForWeather(call fakellm.Call) fakellm.Reply {
	if call.ToolResults > 0 {
		return fakellm.Reply{Text: "It is sunny."}
	}
	return fakellm.Reply{ToolCalls: []fakellm.ToolCall{{Name: "weather", Arguments: `{"city":"Lyon"}`}}}
}

// failingOver gives the chains in which a tool-use exchange fails over before its first turn, or between the two.
func failingOver(t *testing.T, first, second func(testing.TB, fakellm.Config) *fakeModel, exchange func(t *testing.T, url string, between func())) {
	for name, early := range map[string]bool{"before the tool call": true, "after the tool call": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := first(t, fakellm.Config{Answer: asksForWeather}), second(t, fakellm.Config{Answer: asksForWeather})
			d := startLLM(t, llmConfig("", a, b))
			if early {
				a.Script(fakellm.Reply{Fault: fakellm.StreamError})
				exchange(t, d.URL(), func() {}) // a works again, but the loop stays with b
				equal(t, "answers from b", b.Stats().Answered, 2)
			} else {
				exchange(t, d.URL(), func() { a.Fail(fakellm.Overloaded) })
				equal(t, "answers from b", b.Stats().Answered, 1)
			}
		})
	}
}

func TestLLMOpenAISDKStreamsToolUseAcrossAFailoverToAnthropic(t *testing.T) {
	t.Parallel()
	failingOver(t, fakeGPT, fakeClaude, func(t *testing.T, url string, between func()) {
		sdk := openai.NewClient(option.WithBaseURL(url+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
		params := openai.ChatCompletionNewParams{
			Model: "gpt-4o", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(llmPrompt)},
			Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
				Name: "weather", Parameters: openai.FunctionParameters{"type": "object"},
			})},
		}
		turn := func() openai.ChatCompletionMessage {
			var whole openai.ChatCompletionAccumulator
			stream := sdk.Chat.Completions.NewStreaming(t.Context(), params)
			for stream.Next() {
				whole.AddChunk(stream.Current())
			}
			equal(t, "the error", stream.Err(), nil)
			return whole.Choices[0].Message
		}
		asked := turn()
		equal(t, "the arguments", asked.ToolCalls[0].Function.Arguments, `{"city":"Lyon"}`)
		between()
		params.Messages = append(params.Messages, asked.ToParam(), openai.ToolMessage("sunny", asked.ToolCalls[0].ID))
		equal(t, "the answer", turn().Content, "It is sunny.")
	})
}

func TestLLMAnthropicSDKStreamsToolUseAcrossAFailoverToOpenAI(t *testing.T) {
	t.Parallel()
	failingOver(t, fakeClaude, fakeGPT, func(t *testing.T, url string, between func()) {
		sdk := anthropic.NewClient(anthropicoption.WithBaseURL(url), anthropicoption.WithAPIKey("unused"), anthropicoption.WithMaxRetries(0))
		params := anthropic.MessageNewParams{
			Model: "claude-sonnet-4-5", MaxTokens: 200, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(llmPrompt))},
			Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{
				Name: "weather", InputSchema: anthropic.ToolInputSchemaParam{Properties: map[string]any{}},
			}}},
		}
		turn := func() (whole anthropic.Message) {
			stream := sdk.Messages.NewStreaming(t.Context(), params)
			for stream.Next() {
				equal(t, "the error", whole.Accumulate(stream.Current()), nil)
			}
			equal(t, "the error", stream.Err(), nil)
			return whole
		}
		asked := turn()
		equal(t, "the input", string(asked.Content[0].Input), `{"city":"Lyon"}`)
		equal(t, "the stop reason", asked.StopReason, anthropic.StopReasonToolUse)
		between()
		params.Messages = append(params.Messages, asked.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock(asked.Content[0].ID, "sunny", false)))
		equal(t, "the answer", turn().Content[0].Text, "It is sunny.")

		models, err := sdk.Models.List(t.Context(), anthropic.ModelListParams{})
		equal(t, "the error", err, nil)
		equal(t, "models", len(models.Data), 3)
	})
}

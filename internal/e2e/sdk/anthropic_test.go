package sdk_test

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *proxy) anthropic() *anthropic.Client {
	return new(anthropic.NewClient(option.WithBaseURL(p.URL), option.WithHTTPClient(p.Client()), option.WithAPIKey(token), option.WithMaxRetries(0)))
}

func messageParams(model string) anthropic.MessageNewParams {
	return anthropic.MessageNewParams{
		Model: anthropic.Model(model), MaxTokens: 100, //nolint:unconvert // its type differs between versions
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("Which car?"))},
		Tools: []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{
			Name: "find", InputSchema: anthropic.ToolInputSchemaParam{Properties: map[string]any{"model": map[string]any{"type": "string"}}},
		}}},
	}
}

func messageUsage(m *anthropic.Message) usage {
	u := usage{
		input:  m.Usage.InputTokens + m.Usage.CacheReadInputTokens + m.Usage.CacheCreationInputTokens,
		output: m.Usage.OutputTokens, cached: m.Usage.CacheReadInputTokens,
	}
	for _, block := range m.Content {
		if block.Type == "tool_use" {
			u.toolCalls++
		}
	}
	return u
}

func TestAnthropicMessages(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		for _, block := range []string{`{"type":"text","text":"A red one."}`, `{"type":"tool_use","id":"t1","name":"find","input":{"usage":{"output_tokens":1}}}`} {
			p.answerJSON(`{"type":"message","content":[` + block + `],
				"usage":{"input_tokens":10,"cache_read_input_tokens":100,"cache_creation_input_tokens":7,"output_tokens":9}}`)
			message, err := p.anthropic().Messages.New(t.Context(), messageParams(model))
			require.NoError(t, err)
			p.assertRecorded(t, messageUsage(message))
		}

		p.answerEvents(
			`{"type":"message_start","message":{"content":[],"usage":{"input_tokens":12,"cache_read_input_tokens":100,"output_tokens":1}}}`,
			`{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
			`{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Let me look."}}`,
			`{"type":"content_block_stop","index":0}`, `{"type":"ping"}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"t1","name":"find","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{\"model\":\"T\"}"}}`,
			`{"type":"content_block_stop","index":1}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"input_tokens":10,"output_tokens":15}}`,
			`{"type":"message_stop"}`)
		var whole anthropic.Message
		stream := p.anthropic().Messages.NewStreaming(t.Context(), messageParams(model))
		for stream.Next() {
			require.NoError(t, whole.Accumulate(stream.Current()))
		}
		require.NoError(t, stream.Err())
		p.assertRecorded(t, messageUsage(&whole))

		p.answerJSON(`{"input_tokens":12}`)
		count, err := p.anthropic().Messages.CountTokens(t.Context(), anthropic.MessageCountTokensParams{Model: model, Messages: messageParams(model).Messages})
		require.NoError(t, err)
		assert.EqualValues(t, 12, count.InputTokens)
	})
}

func TestAnthropicListsAndRefusals(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		var listed []string
		pages := p.anthropic().Models.ListAutoPaging(t.Context(), anthropic.ModelListParams{})
		for pages.Next() {
			listed = append(listed, pages.Current().ID)
		}
		require.NoError(t, pages.Err())
		assert.Equal(t, []string{model}, listed)

		types := map[int]string{401: "authentication_error", 403: "permission_error", 503: "api_error"}
		p.eachRefusal(func(model string, status int, message string) {
			_, err := p.anthropic().Messages.New(t.Context(), messageParams(model))
			var refusal *anthropic.Error
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, status, refusal.StatusCode)
			assert.EqualValues(t, types[status], refusal.Type())
			assert.Contains(t, refusal.RawJSON(), message)
		})
	})
}

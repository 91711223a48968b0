package sdk_test

import (
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/azure"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const deployment = "prod-chat"

func (p *proxy) azure() *openai.Client {
	return new(openai.NewClient(azure.WithEndpoint(p.URL, "2024-10-21"), azure.WithAPIKey(token),
		option.WithHTTPClient(p.Client()), option.WithMaxRetries(0)))
}

func TestAzure(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":31,"completion_tokens":8,"total_tokens":39}`
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		p.grant(deployment)
		p.answerJSON(`{"model":"gpt-4o-2024-08-06","choices":[{"message":{"content":"A red one."}}],` + counts + `}`)
		completion, err := p.azure().Chat.Completions.New(t.Context(), chatParams(deployment))
		require.NoError(t, err)
		e := p.assertRecorded(t, chatUsage(completion))
		assert.Equal(t, "/openai/deployments/prod-chat/chat/completions", e.Endpoint)
		assert.Positive(t, e.CostTotalUSD)

		p.answerEvents(`{"model":"","choices":[],"prompt_filter_results":[]}`, `{"choices":[{"delta":{"content":"Red."},"finish_reason":"stop"}]}`,
			`{"choices":[],`+counts+`}`, `[DONE]`)
		stream := p.azure().Chat.Completions.NewStreaming(t.Context(), chatParams(deployment))
		for stream.Next() {
			assert.Zero(t, stream.Current().Usage.TotalTokens, "a chunk that was not asked for")
		}
		require.NoError(t, stream.Err())
		p.assertRecorded(t, usage{input: 31, output: 8})

		p.answerJSON(`{"model":"prod-chat","usage":{"input_tokens":31,"output_tokens":8}}`)
		response, err := p.azure().Responses.New(t.Context(), responses.ResponseNewParams{Model: deployment})
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: response.Usage.InputTokens, output: response.Usage.OutputTokens})
	})
}

func TestAzureListsAndRefusals(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		p.grant(deployment)
		p.checkOpenAIListsAndRefusals(t, p.azure())
	})
}

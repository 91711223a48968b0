package sdk_test

import (
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (p *proxy) openAI() *openai.Client {
	return new(openai.NewClient(option.WithBaseURL(p.URL+"/v1"), option.WithHTTPClient(p.Client()),
		option.WithAPIKey(token), option.WithOrganization("theirs"), option.WithMaxRetries(0)))
}

func chatParams(model string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model:    model,
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("Which car?")},
		Tools: []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(openai.FunctionDefinitionParam{
			Name: "find", Parameters: openai.FunctionParameters{"properties": map[string]any{"model": map[string]any{"type": "string"}}},
		})},
	}
}

func chatUsage(c *openai.ChatCompletion) usage {
	return usage{c.Usage.PromptTokens, c.Usage.CompletionTokens, c.Usage.PromptTokensDetails.CachedTokens, int64(len(c.Choices[0].Message.ToolCalls))}
}

func TestOpenAIChat(t *testing.T) {
	const counts = `"usage":{"prompt_tokens":31,"completion_tokens":8,"total_tokens":39,"prompt_tokens_details":{"cached_tokens":16}}`
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		for _, message := range []string{`"content":"A red one."`, `"tool_calls":[{"id":"c1","type":"function","function":{"name":"find","arguments":"{}"}}]`} {
			p.answerJSON(`{"id":"1","choices":[{"message":{` + message + `}}],` + counts + `}`)
			completion, err := p.openAI().Chat.Completions.New(t.Context(), chatParams(model))
			require.NoError(t, err)
			p.assertRecorded(t, chatUsage(completion))
		}

		var seen usage
		for _, asks := range []bool{true, false} {
			p.answerEvents(
				`{"id":"1","choices":[{"index":0,"delta":{"content":"Let me look."}}]}`,
				`{"id":"1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"id":"c1","function":{"name":"find"}}]}}]}`,
				`{"id":"1","choices":[{"index":0,"delta":{"tool_calls":[{"index":0,"function":{"arguments":"{}"}},{"index":1,"id":"c2","function":{"name":"find"}}]}}]}`,
				`{"id":"1","choices":[],`+counts+`}`, `[DONE]`)
			params := chatParams(model)
			if asks {
				params.StreamOptions.IncludeUsage = openai.Bool(true)
			}
			var whole openai.ChatCompletionAccumulator
			stream := p.openAI().Chat.Completions.NewStreaming(t.Context(), params)
			for stream.Next() {
				assert.True(t, asks || len(stream.Current().Choices) == 1, "a chunk that was not asked for")
				whole.AddChunk(stream.Current())
			}
			require.NoError(t, stream.Err())
			if asks {
				seen = chatUsage(&whole.ChatCompletion)
			}
			assert.EqualValues(t, len(whole.Choices[0].Message.Content), *p.assertRecorded(t, seen).ContentBytes)
		}
	})
}

func TestOpenAIResponses(t *testing.T) {
	const response = `{"output":[{"type":"function_call","name":"find"}],"usage":{"input_tokens":20,"input_tokens_details":{"cached_tokens":5},"output_tokens":4}}`
	seen := func(r *responses.Response) usage {
		return usage{r.Usage.InputTokens, r.Usage.OutputTokens, r.Usage.InputTokensDetails.CachedTokens, int64(len(r.Output))}
	}
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		params := responses.ResponseNewParams{Prompt: responses.ResponsePromptParam{ID: "stored"}} // which names no model
		p.answerJSON(response)
		plain, err := p.openAI().Responses.New(t.Context(), params)
		require.NoError(t, err)
		p.assertRecorded(t, seen(plain))

		p.answerEvents(`{"type":"response.output_text.delta","delta":"Hi"}`, `{"type":"response.completed","response":`+response+`}`)
		stream := p.openAI().Responses.NewStreaming(t.Context(), params)
		var last responses.Response
		for stream.Next() {
			last = stream.Current().AsResponseCompleted().Response
		}
		require.NoError(t, stream.Err())
		p.assertRecorded(t, seen(&last))
	})
}

func TestOpenAIEmbeddingsAndAudio(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		p.answerJSON(`{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":6,"total_tokens":6}}`)
		embedded, err := p.openAI().Embeddings.New(t.Context(), openai.EmbeddingNewParams{
			Model: model, Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("x")},
		})
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: embedded.Usage.PromptTokens})

		upload := func(model string) openai.AudioTranscriptionNewParams {
			return openai.AudioTranscriptionNewParams{Model: model, File: openai.File(strings.NewReader(strings.Repeat("\x00\r\n--", 1<<19)), "ü.wav", "audio/wav")}
		}
		p.answerJSON(`{"text":"hi","usage":{"type":"tokens","input_tokens":14,"output_tokens":2}}`)
		heard, err := p.openAI().Audio.Transcriptions.New(t.Context(), upload(model))
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: heard.Usage.InputTokens, output: heard.Usage.OutputTokens})
		_, err = p.openAI().Audio.Transcriptions.New(t.Context(), upload("other"))
		require.ErrorContains(t, err, "403")
	})
}

func TestOpenAIListsAndRefusals(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) { p.checkOpenAIListsAndRefusals(t, p.openAI()) })
}

func (p *proxy) checkOpenAIListsAndRefusals(t *testing.T, client *openai.Client) {
	t.Helper()
	list, err := client.Models.List(t.Context())
	require.NoError(t, err)
	require.Len(t, list.Data, 1)
	one, err := client.Models.Get(t.Context(), list.Data[0].ID)
	require.NoError(t, err)
	assert.Equal(t, p.model, one.ID)

	p.eachRefusal(func(model string, status int, message string) {
		_, err := client.Chat.Completions.New(t.Context(), chatParams(model))
		var refusal *openai.Error
		require.ErrorAs(t, err, &refusal)
		assert.Equal(t, status, refusal.StatusCode)
		assert.Equal(t, message, refusal.Message)
	})
}

package sdk_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/genai"
)

const geminiModel = "gemini-2.5-pro"

// onGeminiAndVertex runs a test with a client of each, which has only a base URL and a key.
func onGeminiAndVertex(t *testing.T, test func(*testing.T, *proxy, *genai.Client)) {
	t.Helper()
	for _, backend := range []genai.Backend{genai.BackendGeminiAPI, genai.BackendVertexAI} {
		t.Run(backend.String(), func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, p *proxy) {
				p.grant(geminiModel)
				client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
					Backend: backend, APIKey: token, HTTPOptions: genai.HTTPOptions{BaseURL: p.URL}, HTTPClient: p.Client(),
				})
				require.NoError(t, err)
				test(t, p, client)
			})
		})
	}
}

func geminiUsage(r *genai.GenerateContentResponse) usage {
	u := r.UsageMetadata
	return usage{input: int64(u.PromptTokenCount), output: int64(u.CandidatesTokenCount + u.ThoughtsTokenCount), cached: int64(u.CachedContentTokenCount)}
}

func TestGemini(t *testing.T) {
	const last = `{"candidates":[{"content":{"parts":[{"text":"one."}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":31,` +
		`"cachedContentTokenCount":16,"candidatesTokenCount":8,"thoughtsTokenCount":100,"totalTokenCount":139}}`
	onGeminiAndVertex(t, func(t *testing.T, p *proxy, client *genai.Client) {
		p.answerJSON(last)
		answer, err := client.Models.GenerateContent(t.Context(), geminiModel, genai.Text("Which car?"), nil)
		require.NoError(t, err)
		assert.Positive(t, p.assertRecorded(t, geminiUsage(answer)).CostTotalUSD)

		p.answerEvents(`{"candidates":[{"content":{"parts":[{"text":"A red "}]}}]}`, last)
		text := ""
		for answer, err = range client.Models.GenerateContentStream(t.Context(), geminiModel, genai.Text("Which car?"), nil) {
			require.NoError(t, err)
			text += answer.Text()
		}
		assert.Equal(t, "A red one.", text)
		p.assertRecorded(t, geminiUsage(answer))

		p.answerJSON(`{"embeddings":[{"values":[1]}],"predictions":[{"embeddings":{"values":[1]}}],"embedding":{"values":[1]},"usageMetadata":{"promptTokenCount":3}}`)
		_, err = client.Models.EmbedContent(t.Context(), geminiModel, genai.Text("car"), nil)
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: 3})

		p.answerJSON(`{"totalTokens":3}`)
		counted, err := client.Models.CountTokens(t.Context(), geminiModel, genai.Text("car"), nil)
		require.NoError(t, err)
		assert.EqualValues(t, 3, counted.TotalTokens)
	})
}

func TestGeminiListsAndRefusals(t *testing.T) {
	onGeminiAndVertex(t, func(t *testing.T, p *proxy, client *genai.Client) {
		list, err := client.Models.List(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, list.Items, 1)
		one, err := client.Models.Get(t.Context(), list.Items[0].Name, nil)
		require.NoError(t, err)
		assert.Regexp(t, "models/"+geminiModel+"$", one.Name)

		statuses := map[int]string{http.StatusUnauthorized: "UNAUTHENTICATED", http.StatusForbidden: "PERMISSION_DENIED", http.StatusServiceUnavailable: "UNAVAILABLE"}
		p.eachRefusal(func(model string, status int, message string) {
			_, err := client.Models.GenerateContent(t.Context(), model, genai.Text("Which car?"), nil)
			var refusal genai.APIError
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, genai.APIError{Code: status, Status: statuses[status], Message: message}, refusal)
		})
	})
}

package sdk_test

import (
	"encoding/base64"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/bedrock"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/testserver"
)

const profile = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-sonnet-4-5-20250929-v1:0"

func (p *proxy) aws(t *testing.T) aws.Config {
	p.grant(profile)
	t.Setenv("AWS_BEARER_TOKEN_BEDROCK", token)
	return aws.Config{Region: "us-east-1", BaseEndpoint: &p.URL, HTTPClient: p.Client(), RetryMaxAttempts: 1}
}

// answerFrames scripts an event stream from pairs of event types and payloads.
func (p *proxy) answerFrames(events ...string) {
	var frames []string
	for i := 0; i < len(events); i += 2 {
		frames = append(frames, testserver.AWSFrame(events[i+1], ":message-type", "event", ":event-type", events[i], ":content-type", "application/json"))
	}
	p.answer("application/vnd.amazon.eventstream", frames...)
}

var question = []types.Message{{Role: types.ConversationRoleUser, Content: []types.ContentBlock{&types.ContentBlockMemberText{Value: "Which car?"}}}}

func bedrockUsage(u *types.TokenUsage) usage {
	return usage{input: int64(*u.TotalTokens - *u.OutputTokens), output: int64(*u.OutputTokens), cached: int64(*u.CacheReadInputTokens)}
}

func TestBedrockConverse(t *testing.T) {
	const counts = `"usage":{"inputTokens":15,"cacheReadInputTokens":16,"outputTokens":8,"totalTokens":39}`
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		client := bedrockruntime.NewFromConfig(p.aws(t))
		p.answerJSON(`{"output":{"message":{"role":"assistant","content":[{"text":"A red one."}]}},"stopReason":"end_turn",` + counts + `}`)
		answer, err := client.Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: new(profile), Messages: question})
		require.NoError(t, err)
		assert.Positive(t, p.assertRecorded(t, bedrockUsage(answer.Usage)).CostTotalUSD)

		p.answerFrames("contentBlockDelta", `{"contentBlockIndex":0,"delta":{"text":"A red one."}}`, "messageStop", `{"stopReason":"end_turn"}`, "metadata", "{"+counts+"}")
		stream, err := client.ConverseStream(t.Context(), &bedrockruntime.ConverseStreamInput{ModelId: new(profile), Messages: question})
		require.NoError(t, err)
		defer stream.GetStream().Close()
		var seen usage
		for event := range stream.GetStream().Events() {
			if metadata, ok := event.(*types.ConverseStreamOutputMemberMetadata); ok {
				seen = bedrockUsage(metadata.Value.Usage)
			}
		}
		require.NoError(t, stream.GetStream().Err())
		p.assertRecorded(t, seen)
	})
}

func TestBedrockInvoke(t *testing.T) {
	body := []byte(`{"anthropic_version":"bedrock-2023-05-31","max_tokens":64,"messages":[{"role":"user","content":"Which car?"}]}`)
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		client := bedrockruntime.NewFromConfig(p.aws(t))
		p.answerJSON(`{"content":[{"type":"text","text":"Red."}],"usage":{"input_tokens":31,"output_tokens":8}}`)
		_, err := client.InvokeModel(t.Context(), &bedrockruntime.InvokeModelInput{ModelId: new(profile), Body: body})
		require.NoError(t, err)
		p.assertRecorded(t, usage{input: 31, output: 8})

		const last = `{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":31,"outputTokenCount":8}}`
		p.answerFrames("chunk", `{"bytes":"`+base64.StdEncoding.EncodeToString([]byte(last))+`"}`)
		stream, err := client.InvokeModelWithResponseStream(t.Context(), &bedrockruntime.InvokeModelWithResponseStreamInput{ModelId: new(profile), Body: body})
		require.NoError(t, err)
		defer stream.GetStream().Close()
		assert.JSONEq(t, last, string((<-stream.GetStream().Events()).(*types.ResponseStreamMemberChunk).Value.Bytes))
		p.assertRecorded(t, usage{input: 31, output: 8})
	})
}

func TestBedrockListsAndRefusals(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, p *proxy) {
		config := p.aws(t)
		list, err := bedrock.NewFromConfig(config).ListFoundationModels(t.Context(), nil)
		require.NoError(t, err)
		require.Len(t, list.ModelSummaries, 1)
		assert.Equal(t, profile, *list.ModelSummaries[0].ModelId)

		p.eachRefusal(func(model string, status int, message string) {
			_, err := bedrockruntime.NewFromConfig(config).Converse(t.Context(), &bedrockruntime.ConverseInput{ModelId: &model, Messages: question})
			var response *smithyhttp.ResponseError
			require.ErrorAs(t, err, &response)
			assert.Equal(t, status, response.HTTPStatusCode())
			assert.ErrorContains(t, err, message)
			if status == http.StatusServiceUnavailable {
				assert.ErrorAs(t, err, new(*types.ServiceUnavailableException))
			} else {
				assert.ErrorAs(t, err, new(*types.AccessDeniedException))
			}
		})
	})
}

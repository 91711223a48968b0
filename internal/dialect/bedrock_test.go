package dialect_test

import (
	"encoding/base64"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/internal/testserver"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
)

const awsType = "application/vnd.amazon.eventstream"

func awsEvent(kind, payload string) string {
	return testserver.AWSFrame(payload, ":message-type", "event", ":event-type", kind)
}

func awsChunk(event string) string {
	digits := strings.ReplaceAll(base64.StdEncoding.EncodeToString([]byte(event)), "/", `\/`)
	return awsEvent("chunk", `{"p":"abc", "bytes" : "`+digits+`"}`)
}

func TestBedrockBills(t *testing.T) {
	const usage = `"usage":{"inputTokens":10,"cacheReadInputTokens":900,"cacheWriteInputTokens":90,"outputTokens":50,"totalTokens":1050,
		"cacheDetails":[{"inputTokens":60,"ttl":"1h"},{"ttl":"5m","inputTokens":30}]}`
	text, stop := awsEvent("contentBlockDelta", `{"delta":{"text":"12345678"}}`), awsEvent("messageStop", `{"stopReason":"end_turn"}`)
	converse := func(frames ...string) call {
		return call{target: "/model/A/converse-stream", contentType: awsType, answer: strings.Join(frames, "")}
	}
	invoke := func(frames ...string) call {
		return call{target: "/model/A/invoke-with-response-stream", contentType: awsType, answer: strings.Join(frames, "")}
	}
	const profile = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
	checkBills(t, map[string]bill{
		"converse": {
			call:   call{target: "/model/A/converse", price: prices(meter.Price{CacheWrite: new(1e3), CacheWrite1h: new(2e3)}), answer: "{" + usage + "}"},
			counts: "1000+50 cached=900 written=90", cost: 0.15,
		},
		"a stream":         {call: converse(text, stop, awsEvent("metadata", "{"+usage+"}")), counts: "1000+50 cached=900 written=90"},
		"no metadata":      {call: converse(text, stop), counts: "1+2 failed usage_estimated"},
		"a broken prelude": {call: converse(text, "\x00\x00\x00\x01"+stop), counts: "1+2 failed usage_estimated"},
		"an error":         {call: converse(testserver.AWSFrame("", ":message-type", "error", ":error-code", "Bad", ":error-message", "no")), counts: "0+0 failed Bad", message: "no"},
		"an exception": {
			call:   converse(text, testserver.AWSFrame(`{"message":"slow down"}`, ":exception-type", "throttlingException", ":message-type", "exception")),
			counts: "1+2 failed usage_estimated", message: "throttlingException: slow down",
		},
		"Claude's events": {
			call: invoke(awsChunk(`{"type":"message_start","message":{"usage":{"input_tokens":7,"output_tokens":1}}}`),
				awsChunk(`{"type":"content_block_delta","delta":{"text":"???>>>"}}`), awsChunk(`{"type":"message_delta","usage":{"output_tokens":3}}`),
				awsChunk(`{"type":"message_stop","amazon-bedrock-invocationMetrics":{"inputTokenCount":7,"outputTokenCount":3,"cacheReadInputTokenCount":100}}`)),
			counts: "107+3 cached=100",
		},
		"another model's, cut short": {call: invoke(awsChunk(`{"generation":"???>>>???>>>"}`)), counts: "1+3 failed usage_estimated"},
		"counts in headers": {
			call:   call{target: "/model/A/invoke", answerHeader: headers("X-Amzn-Bedrock-Input-Token-Count", "26", "X-Amzn-Bedrock-Output-Token-Count", "42"), answer: `{"generation":"hi"}`},
			counts: "26+42",
		},
		"the id has the regional price": {
			call: call{
				target: "/model/" + profile + "/invoke", token: tokenstore.Row{Model: profile, Provider: "bedrock"},
				answer: `{"model":"claude-sonnet-4-5-20250929","usage":{"input_tokens":1000,"output_tokens":0}}`,
			},
			counts: "1000+0", cost: 0.0033,
		},
	})
}

func TestBedrocksRequests(t *testing.T) {
	const arn = "arn:aws:bedrock:us-east-1:1:inference-profile/x:0"
	for target, want := range map[string]int{
		"/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fx%3A0/converse": http.StatusOK,
		"/model/arn:aws:bedrock:us-east-1:1:inference-profile%2Fx:0/count-tokens":         http.StatusOK,
		"/model/arn:aws:bedrock:us-east-1:1:inference-profile%252Fx:0/converse":           http.StatusForbidden,
		"/model/" + arn + "/invoke-with-bidirectional-stream":                             http.StatusForbidden,
	} {
		o := call{target: target, token: tokenstore.Row{Model: arn}}.do(t)
		assert.Equal(t, want, o.Code, target)
		assert.Equal(t, map[int]string{403: "AccessDeniedException"}[want], o.Header().Get("X-Amzn-ErrorType"))
	}
	checkPlaces(t, "/model/A/converse", `"additionalModelRequestFields":{"tools":[{"model":"?"}]}`, `"additionalModelRequestFields":{"fallbacks":[{"model":"?"}]}`)
	checkPlaces(t, "/model/A/invoke", `"messages":[{"content":[{"tool":{"definition":{"model":"?"}}}]}]`)
	checkRemoved(t, "/model/A/converse", "X-Amzn-Bedrock-ProjectIdentifier", "X-Amzn-Bedrock-Service-Tier", "X-Amz-Security-Token")
	assert.Equal(t, http.StatusForbidden, call{target: "/model/A/converse", body: `{"projectIdentifier":"theirs"}`}.do(t).Code)
	assert.Contains(t, call{target: "GET /foundation-models"}.do(t).Body.String(), `{"modelSummaries":[{"modelId":"A"`)
}

package dialect_test

import (
	"errors"
	"mime/multipart"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
)

func TestImageBills(t *testing.T) {
	const generations = "/v1/images/generations"
	byToken := prices(meter.Price{Input: 5, Output: 10, OutputImage: new(40.0)})
	dallE := tokenstore.Row{Model: "dall-e-3", Provider: "openai"}
	checkBills(t, map[string]bill{
		"image tokens": {
			call:   call{target: generations, price: byToken, answer: `{"data":[{}],"usage":{"input_tokens":100,"output_tokens":1000,"output_tokens_details":{"image_tokens":1000}}}`},
			counts: "100+1000", cost: 0.0405,
		},
		"tokens that are not itemised": {
			call:   call{target: generations, price: byToken, contentType: sseType, answer: sse(`{"type":"image_generation.completed","usage":{"input_tokens":100,"output_tokens":1000}}`)},
			counts: "100+1000", cost: 0.0405,
		},
		"tokens that never came": {call: call{target: generations, price: byToken, answer: `{"data":[{}]}`}, counts: "1+4160 usage_estimated", cost: 5e-6 + 4160*40e-6},
		"each image, by size and quality": {
			call:   call{target: generations, body: `{"size":"1792x1024","quality":"hd"}`, token: dallE, answer: `{"data":[{"url":"a"},{"url":"b"}]}`},
			counts: "0+0", cost: 0.24,
		},
		"an answer that broke off": {call: call{target: generations, body: `{"n":3}`, token: dallE, answer: `{"data":[`}, counts: "0+0 usage_estimated", cost: 0.12},
	})
	assert.Equal(t, http.StatusBadRequest, call{target: generations, body: `{"quality":"hd","quality":"standard"}`}.do(t).Code)
	assert.Equal(t, http.StatusBadRequest, call{target: generations, body: `{"extra_body":{"quality":"hd"},"quality":"standard"}`}.do(t).Code)
	checkPlaces(t, "/v1/images/edits", `"model":"?"`, `"svg":{"model":"?"}`)
}

func TestANestedModelIsCheckedInAFormAndAQuery(t *testing.T) {
	for field, want := range map[[2]string]int{
		{"svg[model]", "A"}: 200, {"svg[model]", "B"}: 403, {"SVG.model", "B"}: 403, {"moderation[0][model]", "B"}: 403,
		{"model[]", "B"}: 403, {"svg", `{"model":"B"}`}: 403, {"tools[0][type]", "x"}: 403,
		{"moderation", "low"}: 200, {"svg[style]", "B"}: 200, {"image[]", "{"}: 200,
	} {
		var body strings.Builder
		form := multipart.NewWriter(&body)
		require.NoError(t, errors.Join(form.WriteField(field[0], field[1]), form.Close()))
		header := withToken("Content-Type", form.FormDataContentType())
		assert.Equal(t, want, call{target: "/v1/images/edits", body: body.String(), header: header}.do(t).Code, field)
		assert.Equal(t, want, call{target: "/v1/images/edits?" + url.Values{field[0]: {field[1]}}.Encode()}.do(t).Code, field)
	}
}

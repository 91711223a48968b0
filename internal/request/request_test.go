package request_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tollgate/tollgate/internal/request"
)

var name = request.Key{Name: "name", Kind: request.ModelName}

// spec is of an API that does not exist.
var spec = &request.Spec{
	Source: request.InJSON, Field: "engine", MediaKeys: []string{"blob"},
	Keys: request.Merge(
		request.Keys{
			{Name: "stream", Kind: request.Stream, Once: true},
			{Name: "spares", Kind: request.ModelList},
			{Name: "inner", Kind: request.Embedded},
			{Name: "cap", Fact: request.Largest(func(f *request.Facts) *int64 { return &f.MaxOutput })},
			request.At("steps.helper", name),
		},
		request.Keys{{
			Name: "steps", Kind: request.Holder, Inside: request.Keys{{Name: "kind", Kind: request.Tag}},
			Variants: []request.Variant{{Prefix: "ask", Inside: request.Keys{request.At("with", name)}, Needs: []string{"with.name"}}},
		}},
	),
}

func scan(body string) (q *request.Request, others []string, err *request.Error) {
	q = &request.Request{}
	err = q.Scan(httptest.NewRequest(http.MethodPost, "/", nil), []byte(body), spec, "", func(model string) { others = append(others, model) })
	return q, others, err
}

func TestModelsAreFoundWhereTheSpecSays(t *testing.T) {
	q, others, err := scan(`{"name":"data","SPARES":["a","\u0062"],"steps":[{"helper":[{"name":"c"}],"with":{"name":"data"}},
		{"with":{"name":"d"},"kind":"Ask twice"}],"inner":{"inner":{"spares":["e"]},"cap":"7"},"cap":3,"engine":"own"}`)
	require.Nil(t, err)
	assert.Equal(t, "own", q.Model)
	assert.Equal(t, []string{"a", "b", "c", "d", "e"}, others)
	assert.Equal(t, request.Facts{MaxOutput: 7, Fallbacks: 3}, q.Facts)
}

func TestAVariantThatMayNameNoModelIsIndirect(t *testing.T) {
	for _, with := range []string{`null`, `{}`, `{"name":""}`, `{"Name":"a"}`, `{"name":"a","NAME":"a"}`, `{"name":"a"},"with":{}`} {
		q, _, err := scan(`{"steps":[{"kind":"ask","with":` + with + `}]}`)
		require.Nil(t, err)
		assert.True(t, q.Indirect, with)
	}
}

func TestDepthIsBoundedUnderEveryKindOfKey(t *testing.T) {
	for _, key := range []string{"unwatched", "steps", "spares", "cap", "engine"} {
		nest := func(depth int) string {
			return `{"` + key + `":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
		}
		_, _, err := scan(nest(request.MaxDepth + 1))
		require.NotNil(t, err, key)
		assert.Contains(t, err.Message, "nested more than 256 deep", key)
		if _, _, err := scan(nest(request.MaxDepth)); key != "engine" {
			assert.Nil(t, err, key)
		}
	}
	_, _, err := scan(strings.Repeat(`{"inner":`, 9990))
	assert.Contains(t, err.Message, "nested more than")
}

func TestEditsAreSplicedIntoACopy(t *testing.T) {
	q, _, err := scan(` {"stream":true, "engine" : ""}`)
	require.Nil(t, err)
	forwarded := func(q *request.Request) string {
		out := httptest.NewRequest(http.MethodPost, "/", nil)
		q.Attach(out)
		assert.True(t, q.IsAttached(out))
		body, _ := io.ReadAll(out.Body)
		assert.Len(t, body, int(out.ContentLength))
		return string(body)
	}
	q.SetModel(nil, `a"`)
	edited := *q
	assert.True(t, edited.LacksUsageOption())
	edited.AskForUsage()
	assert.Equal(t, ` {"stream_options":{"include_usage":true},"stream":true, "engine" : "a\""}`, forwarded(&edited)) //nolint:testifylint // the bytes count
	assert.Equal(t, ` {"stream":true, "engine" : "a\""}`, forwarded(q))                                               //nolint:testifylint // the bytes count
}

func TestTextBytesLeavesMediaOut(t *testing.T) {
	q, _, err := scan(`{"a":"12345","blob":"QUJD","b":{"blob":"no base64"},"ids":[1,2]}`)
	require.Nil(t, err)
	assert.EqualValues(t, 5+9+2*request.BytesPerToken, q.TextBytes())
}

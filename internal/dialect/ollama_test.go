package dialect_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tollgate/tollgate/tokenstore"
)

func TestOllamaEquatesANameAndItsLatestTag(t *testing.T) {
	for _, c := range []struct {
		path, granted, asked string
		want                 int
	}{
		{"/api/chat", "m", "m:latest", 200},
		{"/api/show", "m:latest", "m", 200},
		{"/api/embeddings", "host:5000/m", "host:5000/m:latest", 200},
		{"/api/chat", "m:*", "m", 200},
		{"/api/chat", "m", "m:70b", 403},
		{"/api/chat", "m:70b", "m:70b:latest", 403},
		{chatPath, "m", "m:latest", 403},
	} {
		token := tokenstore.Row{Models: tokenstore.NewModels(c.granted)}
		assert.Equal(t, c.want, call{target: c.path, body: `{"model":"` + c.asked + `"}`, token: token}.do(t).Code, c)
	}
}

func TestOllamasOtherRoutes(t *testing.T) {
	running := call{target: "GET /api/ps"}.do(t)
	assert.Nil(t, running.upstream)
	assert.Contains(t, running.Body.String(), `{"models":[{"name":"A"`)

	heartbeat := call{target: "HEAD /", header: http.Header{}}.do(t)
	assert.Equal(t, http.StatusOK, heartbeat.Code)
	assert.Nil(t, heartbeat.upstream)

	checkBills(t, map[string]bill{
		"old embeddings": {call: call{target: "/api/embeddings", body: `{"prompt":"12345678"}`, answer: `{"embedding":[0.5]}`}, counts: "2+0 usage_estimated"},
		"no last line":   {call: call{target: "/api/chat", contentType: "application/x-ndjson", answer: `{"message":{"content":"hi"},"done":false}` + "\n"}, counts: "1+1 failed usage_estimated"},
	})
}

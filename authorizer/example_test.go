package authorizer_test

import (
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
)

func ExampleAuthorizer_Middleware() {
	tokens := memory.New()
	tokens.Add("secret", tokenstore.Row{Model: "llama3", KeyID: "alice"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	if err != nil {
		log.Fatal(err)
	}
	handler := auth.Middleware(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, _ := authorizer.FromContext(r.Context())
		fmt.Fprintln(w, "hello,", id.KeyID)
	}))

	for _, body := range []string{`{"model":"llama3"}`, `{"model":"qwen3"}`} {
		r := httptest.NewRequest(http.MethodPost, "/api/chat", strings.NewReader(body))
		r.Header.Set("Authorization", "Bearer secret")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Print(w.Code, " ", w.Body)
	}
	// Output:
	// 200 hello, alice
	// 403 {"error":"forbidden: model not allowed for this token"}
}

// A server that parses requests itself asks the two questions in turn.
func ExampleAuthorizer_Identify() {
	tokens := memory.New()
	tokens.Add("secret", tokenstore.Row{Model: "llama3"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	if err != nil {
		log.Fatal(err)
	}
	r := &http.Request{Header: http.Header{"X-Api-Key": {"secret"}}}

	id, err := auth.Identify(r, authorizer.ActionChat)
	if err == nil {
		err = auth.Authorize(id, authorizer.ActionChat, "qwen3")
	}
	if refusal, ok := errors.AsType[*authorizer.Refusal](err); ok {
		fmt.Println(refusal.Status, refusal.Message)
	}
	// Output: 403 forbidden: model not allowed for this token
}

func ExampleRoute() {
	routes := []authorizer.Route{
		{Method: "POST", Path: "/v2/voices/{model}:speak", Model: authorizer.ModelInPath, Like: "/v1/audio/speech"},
		{Method: "POST", Path: "/claude/messages", Model: authorizer.ModelInJSON, Format: "anthropic"},
		{Method: "GET", Path: "/healthz", Model: authorizer.Anonymous},
	}
	auth, err := authorizer.New(authorizer.Config{Store: memory.New(), Routes: routes})
	if err != nil {
		log.Fatal(err)
	}

	w := httptest.NewRecorder()
	healthy := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	auth.Middleware(healthy).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/healthz", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 200 ok
}

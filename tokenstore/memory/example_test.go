package memory_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
)

// A unit test of a handler behind the authorizer needs no database.
func Example() {
	handler := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

	tokens := memory.New()
	tokens.Add("secret", tokenstore.Row{Model: "llama3"})
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	if err != nil {
		log.Fatal(err)
	}
	status := func() int {
		r := httptest.NewRequest(http.MethodPost, "/v1/chat/completions", strings.NewReader(`{"model":"llama3"}`))
		r.Header.Set("Authorization", "Bearer secret")
		w := httptest.NewRecorder()
		auth.Middleware(handler).ServeHTTP(w, r)
		return w.Code
	}

	fmt.Println(status())
	tokens.Disconnect()
	fmt.Println(status())
	tokens.Reconnect()
	tokens.Revoke("secret")
	tokens.Notify()
	fmt.Println(status())
	// Output:
	// 200
	// 503
	// 401
}

package tollgate_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

// A whole proxy. For production, take pg.New and dbi.New in place of the two stores in memory.
func Example() {
	ctx := context.Background()
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"choices":[{"message":{"content":"Hello."}}],"usage":{"prompt_tokens":1000,"completion_tokens":200}}`)
	}))
	defer provider.Close()

	// Alice may use two models.
	tokens, usage := memory.New(), usagetest.New()
	secret, _, err := tokens.Admin().Issue(ctx, tokenstore.Grant{
		Models: []string{"gpt-4o", "gpt-4o-mini"}, Provider: "openai", KeyID: "acme/alice", Expires: tokenstore.Never,
	})
	check(err)

	// The proxy: two middlewares around a ReverseProxy.
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
	check(err)
	metering, err := meter.New(meter.Config{Store: usage})
	check(err)
	target, err := url.Parse(provider.URL)
	check(err)
	upstream := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", "Bearer the-provider's-key")
	}}
	proxy := httptest.NewServer(auth.Middleware(metering.Middleware(upstream)))
	defer proxy.Close()

	// Alice asks for one of hers, and for another.
	for _, model := range []string{"gpt-4o", "o3"} {
		request, err := http.NewRequest(http.MethodPost, proxy.URL+"/v1/chat/completions", strings.NewReader(`{"model":"`+model+`"}`))
		check(err)
		request.Header.Set("Authorization", "Bearer "+secret)
		response, err := proxy.Client().Do(request)
		check(err)
		check(response.Body.Close())
		fmt.Println(model, response.Status)
	}

	// Stop, and see what she has spent.
	check(metering.Shutdown(ctx))
	report, err := usage.Report(ctx, usagestore.Filter{})
	check(errors.Join(err, usage.Close(ctx)))
	for _, key := range report.ByKey {
		fmt.Printf("%s: %d tokens, $%.4f\n", key.APIKeyID, key.TotalTokens, key.TotalCostUSD)
	}
	// Output:
	// gpt-4o 200 OK
	// o3 403 Forbidden
	// acme/alice: 1200 tokens, $0.0045
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

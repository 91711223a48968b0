package dashboard_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/usagestore/usagetest"
)

type user struct {
	IsAdmin bool
	Team    string
}

// signedIn stands for the host program's own login.
func signedIn(*http.Request) user { return user{Team: "acme/search"} }

func Example() {
	usage, tokens, mux := usagetest.New(), memory.New(), http.NewServeMux()
	var limiter *limit.Limiter

	pages, err := dashboard.New(dashboard.Config{
		Access: func(r *http.Request) dashboard.Access {
			user := signedIn(r) // your own login
			return dashboard.Access{Admin: user.IsAdmin, Under: user.Team}
		},
		Usage:  usage,          // a dbi.Store, a dbi.Reader or a jsonlog.Store
		Tokens: tokens.Admin(), // optional; for PostgreSQL, pg.NewAdmin
		Limits: limiter,        // optional
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/usage/", pages)

	for _, target := range []string{"/usage/", "/usage/?key=acme/search/alice", "/usage/?key=acme/ads"} {
		answer := httptest.NewRecorder()
		mux.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, target, nil))
		fmt.Println(answer.Code, target)
	}
	// Output:
	// 200 /usage/
	// 200 /usage/?key=acme/search/alice
	// 403 /usage/?key=acme/ads
}

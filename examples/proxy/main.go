// Proxy is a complete LLM proxy: it checks each request's token, model and limits,
// forwards it, records its usage, and shows that on a dashboard. With no flags it needs no server:
// it mints a token, answers from a demo model, and keeps usage in SQLite.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/dashboard"
	"github.com/tollgate/tollgate/limit"
	"github.com/tollgate/tollgate/limit/ledger"
	"github.com/tollgate/tollgate/meter"
	"github.com/tollgate/tollgate/tokenstore"
	"github.com/tollgate/tollgate/tokenstore/memory"
	"github.com/tollgate/tollgate/tokenstore/pg"
	"github.com/tollgate/tollgate/usagestore"
	"github.com/tollgate/tollgate/usagestore/dbi"
)

var (
	listen    = flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	opsListen = flag.String("ops", "127.0.0.1:0", "`address` of /ready and /debug/vars")
	dataDir   = flag.String("data", "tollgate-data", "`directory` of the spool, and of SQLite")
	tokenDSN  = flag.String("token-dsn", "", "PostgreSQL `DSN` of the tokens (default: mint one in memory)")
	usageDSN  = flag.String("usage-dsn", "", "`DSN` of the usage database (default: SQLite)")
	demoData  = flag.Bool("demo-data", false, "start on made-up usage, teams and budgets, in a temporary directory in place of -data")

	grace    = flag.Duration("grace", 5*time.Minute, "how long a shutdown waits for the requests under way")
	origin   = flag.String("allow-origin", "", "`origin` whose pages may call the proxy from a browser")
	failOpen = flag.Bool("fail-open", false, "serve keys that have limits even while those cannot be checked")

	upstreamURL = flag.String("upstream", "", "`URL` of one server for all tokens (default: a demo model)")
	keyEnv      = flag.String("key-env", "", "environment `variable` with that server's API key")
	keyHeader   = flag.String("key-header", "", "`header` for that key, such as X-Goog-Api-Key (default: Authorization: Bearer)")
	routesFile  = flag.String("routes", "", "JSON `file` with an upstream for each provider, in place of -upstream")
	pricesFile  = flag.String("prices", "", "`file` with prices to lay over the built-in ones")

	model    = flag.String("model", "demo", "models of the minted token, with commas between")
	provider = flag.String("provider", "default", "provider of the minted token")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "proxy:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	if *demoData {
		remove, err := useDemoDirectory()
		if err != nil {
			return err
		}
		defer remove()
	}
	routes, err := loadRoutes()
	if err != nil {
		return err
	}

	ownPrice, listPrice, err := loadPrices(routes)
	if err != nil {
		return err
	}

	var tokens tokenstore.TokenStore
	var admin tokenstore.Admin
	token := "<token>"
	if *tokenDSN == "" {
		store := memory.New()
		grant := tokenstore.Grant{Models: slices.Collect(mintedModels().All()), Provider: *provider, KeyID: "demo", Expires: tokenstore.Never}
		if token, _, err = store.Admin().Issue(ctx, grant); err != nil {
			return fmt.Errorf("-model: %w", err)
		}
		tokens, admin = store, store.Admin()
	} else {
		store, err := pg.New(pg.Config{DSN: *tokenDSN})
		if err != nil {
			return err
		}
		defer store.Close()
		pgAdmin, err := pg.NewAdmin(pg.Config{DSN: *tokenDSN})
		if err != nil {
			return err
		}
		defer pgAdmin.Close()
		tokens, admin = store, pgAdmin
	}
	auth, err := authorizer.New(authorizer.Config{Store: tokens, KnownModels: routes.knownModels()})
	if err != nil {
		return err
	}
	auth.Start()

	config := dbi.Config{DSN: *usageDSN, SpoolDir: filepath.Join(*dataDir, "spool"), FlushInterval: 100 * time.Millisecond}
	if config.DSN == "" {
		config.Path = filepath.Join(*dataDir, "usage.sqlite")
	}
	usage, err := dbi.New(config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, usage.Close(context.Background())) }()
	if err := usage.Prepare(ctx); err != nil {
		return err
	}
	limiter, err := limit.New(limit.Config{Ledger: ledger.New(usage), FailOpen: *failOpen, OnThreshold: warnOfSpend})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, limiter.Close(context.Background())) }()
	_ = limiter.Prepare(ctx) // it logs a failure, and keeps trying
	metering, err := meter.New(meter.Config{Store: usage, Limits: limiter, Price: ownPrice, ListPrice: listPrice, Attribute: routes.attribute})
	if err != nil {
		return err
	}

	if *demoData {
		if err := addDemoData(ctx, admin, usage, limiter); err != nil {
			return fmt.Errorf("-demo-data: %w", err)
		}
	}
	operator := newLogin(os.Stdout)
	pages, err := dashboard.New(dashboard.Config{Access: operator.access, Usage: usage, Tokens: admin, Limits: limiter})
	if err != nil {
		return err
	}

	ops, opsAddress, err := serve(*opsListen, opsHandler(tokens, auth, metering, limiter, usage))
	if err != nil {
		return err
	}
	defer ops.Close()
	proxy, address, err := serve(*listen, operator.mount(pages, withOrigin(auth.Middleware(metering.Middleware(routes)))))
	if err != nil {
		return err
	}
	fmt.Printf(banner, address, opsAddress, token, mintedModels().Default(), operator.link())

	<-ctx.Done()
	shutDown(proxy, metering)
	printReport(usage)
	return nil
}

// warnOfSpend is where a real proxy would mail the key's owner.
func warnOfSpend(budget limit.Status, share float64) {
	slog.Warn("a budget has reached a threshold", "key_id", budget.KeyID, "share", share, "used", budget.Used, "max", budget.Max, "per", budget.Per)
}

func mintedModels() tokenstore.Models {
	return tokenstore.NewModels(strings.Fields(strings.ReplaceAll(*model, ",", " "))...)
}

// shutDown waits for the requests under way. The meter bills those that outlast the grace, and
// logs how many they were.
func shutDown(server *http.Server, metering *meter.Meter) {
	ctx, cancel := context.WithTimeout(context.Background(), *grace)
	defer cancel()
	_ = server.Shutdown(ctx)
	_ = metering.Shutdown(ctx)
	_ = server.Close()
}

const banner = `Listening on http://%[1]s, with counters at http://%[2]s/debug/vars. Try:

curl http://%[1]s/v1/chat/completions -H 'Authorization: Bearer %[3]s' -H 'Content-Type: application/json' -d '{"model":%[4]q,"messages":[{"role":"user","content":"Hello"}]}'

This link logs you in to the dashboard, as its admin:

http://%[1]s%[5]s

Ctrl-C stops the proxy and prints the usage report.
`

func serve(address string, handler http.Handler) (*http.Server, net.Addr, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, nil, err
	}
	// No WriteTimeout: an answer streams for as long as the model takes.
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fmt.Fprintln(os.Stderr, "proxy:", err)
			os.Exit(1) // the spool has the queued events
		}
	}()
	return server, listener.Addr(), nil
}

func printReport(usage usagestore.UsageStore) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	report, err := usage.Report(ctx, usagestore.Filter{Limit: 5})
	if err != nil {
		fmt.Fprintln(os.Stderr, "proxy: no usage report:", err)
		return
	}
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	_ = out.Encode(report)
}

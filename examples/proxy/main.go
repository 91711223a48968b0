// Proxy is a complete LLM proxy: it checks each request's token and model, forwards
// it, and records its usage. With no flags it needs no server: it mints a token,
// answers from a demo model, and keeps usage in SQLite.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/tollgate/tollgate/authorizer"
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

	upstreamURL = flag.String("upstream", "", "`URL` of an OpenAI-compatible server for all tokens (default: a demo model)")
	keyEnv      = flag.String("key-env", "", "environment `variable` with that server's API key")
	routesFile  = flag.String("routes", "", "JSON `file` with an upstream and prices for each provider, in place of -upstream")

	model    = flag.String("model", "demo", "model of the minted token")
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
	routes, err := loadRoutes()
	if err != nil {
		return err
	}

	var tokens tokenstore.TokenStore
	token := "<token>"
	if *tokenDSN == "" {
		store := memory.New()
		tokens, token = store, "tg_"+rand.Text()
		store.Add(token, tokenstore.Row{Model: *model, Provider: *provider, KeyID: "demo", Expires: time.Now().AddDate(1, 0, 0)})
	} else {
		store, err := pg.New(pg.Config{DSN: *tokenDSN, Relation: "token_auth", Listen: "token_auth", Columns: pg.Columns{KeyID: "key_id"}})
		if err != nil {
			return err
		}
		defer store.Close()
		tokens = store
	}
	auth, err := authorizer.New(authorizer.Config{Store: tokens})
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
	metering, err := meter.New(meter.Config{Store: usage, Price: routes.price})
	if err != nil {
		return err
	}

	ops, opsAddress, err := serve(*opsListen, opsHandler(tokens, auth, metering, usage))
	if err != nil {
		return err
	}
	defer ops.Close()
	proxy, address, err := serve(*listen, auth.Middleware(metering.Middleware(routes)))
	if err != nil {
		return err
	}
	fmt.Printf(banner, address, opsAddress, token, *model)

	<-ctx.Done()
	shutDown(proxy)
	printReport(usage)
	return nil
}

// shutDown waits for the running requests, but not for a client that never reads.
func shutDown(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if server.Shutdown(ctx) != nil {
		_ = server.Close()
		time.Sleep(6 * time.Second) // the meter drains for five, and then stores the events
	}
}

const banner = `Listening on http://%[1]s, with counters at http://%[2]s/debug/vars. Try:

curl http://%[1]s/v1/chat/completions -H 'Authorization: Bearer %[3]s' -H 'Content-Type: application/json' -d '{"model":%[4]q,"messages":[{"role":"user","content":"Hello"}]}'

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

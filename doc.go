// Package tollgate is a library for LLM proxies. It answers three questions: may this token use
// this model, can its owner still afford to, and what did the request cost? It needs PostgreSQL
// or SQLite, and nothing else.
//
// This package has no code, only this tour. A proxy is two net/http middlewares around a handler
// of your own, as the example shows:
//
//	client -> authorizer -> meter -> your handler -> upstream
//
// # Check tokens
//
// Package [github.com/tollgate/tollgate/authorizer] lets a request through if its token
// grants every model that it names. It knows the APIs of OpenAI, Anthropic, Google, Azure,
// Bedrock, Ollama and llama.cpp, and refuses in each one's own error shape. Your handler learns
// who is asking from authorizer.FromContext, and for what from authorizer.RequestedModel.
//
// # Issue and revoke tokens
//
// Package [github.com/tollgate/tollgate/tokenstore/pg] keeps tokens in PostgreSQL. Its Admin
// issues, lists, changes, rotates and revokes them, and every proxy hears of a change within
// milliseconds. To keep tokens elsewhere, implement the interface in
// [github.com/tollgate/tollgate/tokenstore].
//
// # Record usage
//
// Package [github.com/tollgate/tollgate/meter] makes one event for each request, whether it
// succeeds, fails or is abandoned. Package [github.com/tollgate/tollgate/usagestore/dbi]
// stores each exactly once, in SQLite or PostgreSQL, and adds them up by key, model and period.
// Give it a spool directory, and it does so through outages and crashes too.
//
// # Set budgets
//
// Package [github.com/tollgate/tollgate/limit] caps the dollars, tokens or requests of a key,
// a team or everybody, across all proxies. Give the meter a limiter, on the ledger of
// [github.com/tollgate/tollgate/limit/ledger].
//
// # Watch it
//
// Package [github.com/tollgate/tollgate/dashboard] is a web page to mount behind your own
// login. The modules contrib/prom and contrib/otel export metrics.
//
// # Set prices
//
// The meter bills at the prices of [github.com/tollgate/tollgate/price], which has a list
// built in. Lay a list of your own over that for discounts, markup, Azure deployments or models
// that you host yourself.
//
// # Stop
//
// Shut down the http.Server, then the meter, and then close the limiter and the usage store. The
// meter bills the requests that it has to cut off.
//
// # Test your proxy
//
// Packages [github.com/tollgate/tollgate/tokenstore/memory] and
// [github.com/tollgate/tollgate/usagestore/usagetest] are the two stores in memory, and
// limit.NewMemoryLedger the ledger, so a unit test needs no database.
package tollgate

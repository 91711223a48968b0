// Package tokenstore defines where an authorizer looks access tokens up.
//
// A store answers one question: which unexpired [Row] belongs to this [Hash]?
// It never sees a token and keeps no cache. Its caller caches hits, and drops
// them when the store sends an [Invalidation].
//
// An [Admin] issues, lists, changes and revokes tokens.
//
// Package pg reads tokens from PostgreSQL, and package memory serves unit
// tests. To write another store, embed [Base] and run the suite in package
// tokenstoretest against it.
package tokenstore

import (
	"context"
	"errors"
	"time"
)

// ErrUnavailable is the error of a store that cannot answer. Its text is fixed,
// so it is safe to show to anyone.
var ErrUnavailable = errors.New("token store unavailable")

// Never is an expiry that never comes. It is the last second that JSON and RFC 3339
// can hold.
var Never = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

// Row is what a token grants: Model, and whatever Models allows.
type Row struct {
	// Model is the default, for a request that names none. It is always a plain
	// name, even if it has a * in it. It is empty if the token has patterns alone.
	Model    string
	Provider string
	Expires  time.Time
	// KeyID names whom to bill. It is optional and not secret.
	KeyID string
	// Uncacheable means that the store cannot promise an invalidation for this
	// row, so the caller must ask again next time.
	Uncacheable bool
	// Models has the token's names and patterns. It may include Model, and is zero
	// for a token of one plain name.
	Models Models `json:",omitzero"`
}

// Reason says why cached rows can no longer be trusted.
type Reason string

const (
	// ReasonNotify means that rows may have changed.
	ReasonNotify Reason = "notify"
	// ReasonDisconnect means that the store lost its connection, and would miss
	// a revocation from now on.
	ReasonDisconnect Reason = "disconnect"
	// ReasonReplaced means that another listener took this one's place. It is
	// the last invalidation that this listener can count on.
	ReasonReplaced Reason = "replaced"
)

// Invalidation tells a cache what to drop.
type Invalidation struct {
	Reason Reason
	// Hash is the one token concerned. The zero Hash stands for every token.
	Hash Hash
}

// TokenStore looks token hashes up. Implementations are safe for concurrent use.
type TokenStore interface {
	// Lookup returns the row of hash, unless there is none or it has expired. A
	// lookup that starts after an invalidation never gets a row read before it.
	// The error is [ErrUnavailable] or the context's.
	Lookup(ctx context.Context, hash Hash) (row Row, found bool, err error)

	// Available reports whether the store can answer, and would hear of a
	// revocation. Cached rows must not be used while it is false. It is false
	// before the first connect too, so ask Lookup before refusing a token.
	Available() bool

	// Start begins to connect and returns at once. Later calls do nothing, and
	// the first Lookup starts a store that nobody has started.
	Start()

	// Poll returns once the listener has heard of every change that was
	// committed before the call.
	Poll(ctx context.Context) error

	// OnInvalidate sets the store's one listener, and tells the previous one
	// [ReasonReplaced]. A listener must return quickly.
	OnInvalidate(listener func(Invalidation))
}

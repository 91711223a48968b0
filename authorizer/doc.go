// Package authorizer decides whether a request's token may use the models that
// the request names.
//
// Most programs need only [New] and [Authorizer.Middleware]. The middleware
// identifies the token, reads the body to match its models, strips the token, and
// passes the request on with an [Identity] that [FromContext] returns. A server
// that parses requests itself calls [Authorizer.Identify] and
// [Authorizer.Authorize] instead.
//
// Hits are cached until the store invalidates them, they expire, or they reach
// [Config.MaxCacheAge]. Misses are never cached. While the store is unavailable,
// every token is refused with 503.
package authorizer

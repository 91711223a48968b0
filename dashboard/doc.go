// Package dashboard serves web pages on which people see their usage and budgets, find single
// requests, and manage tokens and limits.
//
// [New] returns one [net/http.Handler]. The host program mounts it anywhere, and says in
// [Config.Access] who is asking. A page is named by the query of its URL and never by the path, so
// every link is relative, and no prefix needs to be configured or stripped.
//
// Pages are rendered on the server. They load nothing from elsewhere, and work without scripts.
package dashboard

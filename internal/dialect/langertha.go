package dialect

import "github.com/tollgate/tollgate/internal/request"

// The manifest of Langertha's own proxy, which describes every model that it has.
var _ = register(Dialect{
	Base:   openAI,
	Routes: []Route{get("/.well-known/langertha.json", Manifest, request.NoModel)},
})

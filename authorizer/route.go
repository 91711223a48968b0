package authorizer

import "github.com/tollgate/tollgate/internal/route"

// Action is what a request asks for.
type Action = route.Action

// The actions.
const (
	ActionChat      Action = route.Chat      // run a model; it must be the token's
	ActionShow      Action = route.Show      // ask about a model; it must be the token's
	ActionModels    Action = route.Models    // list the models
	ActionVersion   Action = route.Version   // needs a valid token and nothing more
	ActionManifest  Action = route.Manifest  // describes every model, so it is refused
	ActionAgentCard Action = route.AgentCard // needs no token
)

// Route admits a kind of request that the built-in table does not know, or
// replaces the built-in route with the same method and path.
//
//	Method, Path     required; Path may hold {name} segments and a final {name...}
//	Model            required; see [ModelSource]
//	Field            the key, field, parameter or wildcard with the model: "model"
//	Format           the events' api_format, and the shape of refusals: "openai"
//	Unmetered        record no usage event
//	AllowUpgrade     admit WebSocket, whose frames are neither checked nor counted
//	AllowBackground  admit "background": true, whose usage comes too late to count
type Route = route.Route

// ModelSource says where the requests of a [Route] name their model.
type ModelSource = route.Source

// The model sources. With the first four, a body must be one JSON object or,
// except with ModelInJSON, a multipart form; any model in it is matched too.
const (
	ModelInJSON  ModelSource = route.InJSON    // a top-level key of the body
	ModelInForm  ModelSource = route.InForm    // a field of a multipart body
	ModelInPath  ModelSource = route.InPath    // a wildcard of the path
	ModelInQuery ModelSource = route.InQuery   // a query parameter
	NoModel      ModelSource = route.NoModel   // nowhere: any valid token passes, and the body is not read
	Anonymous    ModelSource = route.Anonymous // nowhere, and no token is needed
)

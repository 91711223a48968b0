package authorizer

// Action is what a request asks for.
type Action string

// The actions.
const (
	ActionChat      Action = "chat"     // run a model; the token must grant it
	ActionShow      Action = "show"     // ask about a model; the token must grant it
	ActionModels    Action = "models"   // list the models
	ActionVersion   Action = "version"  // needs a valid token and nothing more
	ActionManifest  Action = "manifest" // describes every model, so it is refused
	ActionAgentCard Action = "a2a_card" // needs no token
)

// Route admits a kind of request that the built-in table does not know, or
// replaces the built-in route with the same method and path.
type Route struct {
	// Method and Path select the requests. In Path, {name} matches any one segment,
	// {name}:run one that ends in ":run", and a last {name...} all that remain.
	Method, Path string
	// Model says where the request names its model. It is required.
	Model ModelSource
	// Field is the JSON key, form field, query parameter or path wildcard that
	// holds the model. The default is "model".
	Field string
	// Format is the API that the route speaks, and the api_format of its events: "openai"
	// (the default), "anthropic", "gemini", "azure", "bedrock", "ollama", "llamacpp", "a2a",
	// "acp" or "agui". Any other name is recorded as it is, and treated as "openai".
	Format string
	// Like is the path of the built-in route that this one is checked and billed like, such as
	// "/v1/audio/speech". The default is the one of its API that ends as Path does, if any.
	Like string
	// Unmetered leaves out the usage event of a route that names a model.
	Unmetered bool
	// AllowUpgrade admits protocol upgrades such as WebSocket. What follows the
	// upgrade is neither checked nor counted.
	AllowUpgrade bool
	// AllowBackground admits a body with "background": true, whose answer comes
	// before its usage is known.
	AllowBackground bool
}

// ModelSource says where the requests of a [Route] name their model.
type ModelSource int

// The model sources. With the first four, a body must be one JSON object or,
// except with ModelInJSON, a multipart form; any model in it is matched too.
const (
	ModelInJSON  ModelSource = iota + 1 // a top-level key of the body
	ModelInForm                         // a field of a multipart body
	ModelInPath                         // a wildcard of the path
	ModelInQuery                        // a query parameter
	NoModel                             // nowhere: any valid token passes, and the body is not read
	Anonymous                           // nowhere, and no token is needed
)

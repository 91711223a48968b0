// Package route is the one table of the requests that tollgate understands:
// what each asks for, where it names its model, and which protocol it speaks.
package route

// Action is what a request asks for.
type Action string

// The actions. Package authorizer documents them.
const (
	Chat      Action = "chat"
	Show      Action = "show"
	Models    Action = "models"
	Version   Action = "version"
	Manifest  Action = "manifest"
	AgentCard Action = "a2a_card"
)

// Source is where a request names its model.
type Source int

// The sources. Package authorizer documents them.
const (
	InJSON Source = iota + 1
	InForm
	InPath
	InQuery
	NoModel
	Anonymous
)

// The protocols of the built-in routes, as usage events name them.
const (
	OpenAI    = "openai"
	Anthropic = "anthropic"
	Ollama    = "ollama"
	A2A       = "a2a"
	ACP       = "acp"
	AGUI      = "agui"
)

// Route describes one kind of request. Users write these, as authorizer.Route.
type Route struct {
	// Method and Path select the requests. A segment of Path like {name} matches
	// any one segment, and a last one like {name...} matches all that remain.
	Method, Path string
	// Model says where the request names its model. It is required.
	Model Source
	// Field is the JSON key, form field, query parameter or path wildcard that
	// holds the model. The default is "model".
	Field string
	// Format is the api_format of usage events, and picks the shape of refusals:
	// "ollama", "a2a", "acp", or else the one that OpenAI and Anthropic share. The
	// default is "openai".
	Format string
	// Unmetered leaves out the usage event of a route that names a model.
	Unmetered bool
	// AllowUpgrade admits protocol upgrades such as WebSocket. What follows the
	// upgrade is neither checked nor counted.
	AllowUpgrade bool
	// AllowBackground admits a body with "background": true, whose answer comes
	// before its usage is known.
	AllowBackground bool
}

// Entry is a Route with its defaults applied and what else is known of it.
type Entry struct {
	Route
	Action Action
	// AlsoField is a second JSON key that names the model.
	AlsoField string
	// KeepBody means that the protocol has no place for a model in its body.
	KeepBody bool
	// StreamOptions means that a stream reports its usage only when the request
	// has stream_options.include_usage.
	StreamOptions bool
	// Documents means that the request's documents are counted.
	Documents bool

	segments []string // of a Path with wildcards
}

// HasBody reports whether the route's body is read and checked.
func (e *Entry) HasBody() bool { return e.Model != NoModel && e.Model != Anonymous }

// Metered reports whether a request on this route gets a usage event.
func (e *Entry) Metered() bool { return e.Action == Chat && !e.Unmetered }

func builtIn() []Entry {
	post := func(path, format string, source Source) Route {
		return Route{Method: "POST", Path: path, Format: format, Model: source}
	}
	get := func(path, format string, source Source) Route {
		return Route{Method: "GET", Path: path, Format: format, Model: source}
	}
	return []Entry{
		{Route: post("/v1/chat/completions", OpenAI, InJSON), Action: Chat, StreamOptions: true},
		{Route: post("/v1/completions", OpenAI, InJSON), Action: Chat, StreamOptions: true},
		{Route: post("/v1/responses", OpenAI, InJSON), Action: Chat},
		{Route: post("/v1/embeddings", OpenAI, InJSON), Action: Chat},
		{Route: post("/v1/audio/transcriptions", OpenAI, InForm), Action: Chat},
		{Route: post("/v1/audio/translations", OpenAI, InForm), Action: Chat},
		{Route: post("/v1/rerank", OpenAI, InJSON), Action: Chat, Documents: true},
		{Route: get("/v1/models", OpenAI, NoModel), Action: Models},
		{Route: get("/v1/models/{model...}", OpenAI, InPath), Action: Models},

		{Route: post("/v1/messages", Anthropic, InJSON), Action: Chat},
		{Route: post("/v1/messages/count_tokens", Anthropic, InJSON), Action: Show},

		{Route: post("/api/chat", Ollama, InJSON), Action: Chat},
		{Route: post("/api/generate", Ollama, InJSON), Action: Chat},
		{Route: post("/api/embed", Ollama, InJSON), Action: Chat},
		{Route: post("/api/show", Ollama, InJSON), Action: Show, AlsoField: "name"},
		{Route: get("/api/tags", Ollama, NoModel), Action: Models},
		{Route: get("/api/version", Ollama, NoModel), Action: Version},

		{Route: post("/awp", AGUI, InJSON), Action: Chat},
		{Route: Route{Method: "POST", Path: "/runs", Format: ACP, Model: InJSON, Field: "agent_name"}, Action: Chat},
		{Route: get("/agents", ACP, NoModel), Action: Models},
		{Route: post("/", A2A, InJSON), Action: Chat, KeepBody: true},
		{Route: get("/.well-known/agent.json", A2A, Anonymous), Action: AgentCard},
		{Route: get("/.well-known/agent-card.json", A2A, Anonymous), Action: AgentCard},
		{Route: get("/.well-known/langertha.json", OpenAI, NoModel), Action: Manifest},
	}
}

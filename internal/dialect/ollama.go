package dialect

import (
	"net/http"
	"path"
	"strings"

	"github.com/tollgate/tollgate/internal/jsonstream"
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// Ollama's own API.
var _ = register(Dialect{
	Name: "ollama",
	Routes: []Route{
		run("/api/chat", request.InJSON, ollamaGeneration),
		run("/api/generate", request.InJSON, ollamaGeneration),
		run("/api/embed", request.InJSON, embedding),
		run("/api/embeddings", request.InJSON, embedding),
		{Method: "POST", Path: "/api/show", Action: Show, Model: request.InJSON, AlsoField: "name"},
		get("/api/tags", Models, request.NoModel),
		get("/api/ps", Models, request.NoModel), // the upstream's would show everyone's models
		get("/api/version", Version, request.NoModel),
		{Method: "HEAD", Path: "/", Action: Heartbeat, Model: request.Anonymous},
	},
	Claims: func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/api/") },

	OwnKeys:     request.Keys{capHolder("options", request.Key{Name: "num_predict", Fact: request.MaxOutput})},
	SurveyKeys:  request.Keys{{Name: "images", Fact: pictureList}, request.At("messages", request.Key{Name: "images", Fact: pictureList})},
	SurveyHints: []string{"images"},
	Spellings:   ollamaSpellings,

	Fields: response.Fields{
		"done":                     ollamaDone,
		"response":                 response.Content,
		"message.content":          response.Content,
		"thinking":                 response.Generated,
		"message.thinking":         response.Generated,
		"message.tool_calls[]":     response.WholeCall,
		"prompt_eval_count":        response.Number(response.Input),
		"prompt_eval_cached_count": response.Number(response.CacheRead),
		"eval_count":               response.Number(response.Output),
	},

	Error: func(_ http.Header, r Refusal) any { return ollamaError{r.Message} },
	Models: func(_ *http.Request, ids []string) any {
		return ollamaList{each(ids, func(id string) ollamaModel {
			// Listings show the first twelve characters of the digest.
			return ollamaModel{Name: id, Model: id, ModifiedAt: epoch, Digest: "000000000000"}
		})}
	},
})

var ollamaGeneration = &Operation{Streams: ByDefault, Caps: []request.Cap{{Key: "options", Inside: []string{"num_predict"}}}}

// ollamaSpellings equates a name without a tag and its tag "latest".
func ollamaSpellings(model string) (name, other string) {
	switch _, tag, tagged := strings.Cut(path.Base(model), ":"); {
	case !tagged:
		return model, model + ":latest"
	case tag == "latest":
		return model, strings.TrimSuffix(model, ":latest")
	default:
		return model, ""
	}
}

func ollamaDone(t *response.Tally, v *jsonstream.Value) {
	switch string(v.Text) {
	case "true":
		t.OmitZeros()
		t.FinishWithDocument()
	case "false":
		t.Continue()
	}
}

type (
	ollamaError struct {
		Error string `json:"error"`
	}
	ollamaList struct {
		Models []ollamaModel `json:"models"`
	}
	ollamaModel struct {
		Name       string   `json:"name"`
		Model      string   `json:"model"`
		ModifiedAt string   `json:"modified_at"`
		Size       int64    `json:"size"`
		Digest     string   `json:"digest"`
		Details    struct{} `json:"details"`
	}
)

package reply

import (
	"net/http"

	"github.com/tollgate/tollgate/internal/route"
)

// Models writes a model list for a client that speaks format.
func Models(w http.ResponseWriter, format string, ids []string) {
	switch format {
	case route.Ollama:
		write(w, http.StatusOK, ollamaList{each(ids, newOllamaModel)})
	case route.ACP:
		write(w, http.StatusOK, acpList{each(ids, newAgent)})
	default:
		list := apiList{Object: "list", Data: each(ids, newAPIModel)}
		if len(ids) > 0 {
			list.FirstID, list.LastID = &ids[0], &ids[len(ids)-1]
		}
		write(w, http.StatusOK, list)
	}
}

// Model writes the answer to GET /v1/models/{id}.
func Model(w http.ResponseWriter, id string) { write(w, http.StatusOK, newAPIModel(id)) }

const epoch = "1970-01-01T00:00:00Z"

type (
	// apiList and apiModel have OpenAI's fields and Anthropic's, because both
	// SDKs ask at the same path.
	apiList struct {
		Object  string     `json:"object"`
		Data    []apiModel `json:"data"`
		HasMore bool       `json:"has_more"`
		FirstID *string    `json:"first_id"`
		LastID  *string    `json:"last_id"`
	}
	apiModel struct {
		ID          string `json:"id"`
		Object      string `json:"object"`
		Created     int64  `json:"created"`
		OwnedBy     string `json:"owned_by"`
		Type        string `json:"type"`
		DisplayName string `json:"display_name"`
		CreatedAt   string `json:"created_at"`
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
	acpList struct {
		Agents []agent `json:"agents"`
	}
	agent struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
)

func newAPIModel(id string) apiModel {
	return apiModel{ID: id, Object: "model", OwnedBy: "proxy", Type: "model", DisplayName: id, CreatedAt: epoch}
}

func newOllamaModel(id string) ollamaModel {
	// Listings show the first twelve characters of the digest.
	return ollamaModel{Name: id, Model: id, ModifiedAt: epoch, Digest: "000000000000"}
}

func newAgent(id string) agent { return agent{Name: id, Description: id} }

func each[T any](ids []string, entry func(string) T) []T {
	entries := make([]T, len(ids))
	for i, id := range ids {
		entries[i] = entry(id)
	}
	return entries
}

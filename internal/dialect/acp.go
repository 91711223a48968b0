package dialect

import (
	"net/http"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// The Agent Communication Protocol. Its agents are our models, and it reports no usage.
var _ = register(Dialect{
	Name: "acp",
	Routes: []Route{
		{Method: "POST", Path: "/runs", Action: Chat, Model: request.InJSON, Field: "agent_name"},
		get("/agents", Models, request.NoModel),
	},
	OwnMediaKeys: []string{"content"}, // for text and files alike

	Fields: response.Fields{"output[].parts[].content": response.Content, "part.content": response.Content},
	Events: map[string]response.Event{
		"run.completed": response.Last, "run.awaiting": response.Last, "run.cancelled": response.Last,
		"run.failed": response.Last | response.Failure,
	},

	Error: func(_ http.Header, r Refusal) any {
		if r.Status >= http.StatusInternalServerError {
			return acpError{"server_error", r.Message}
		}
		return acpError{"invalid_input", r.Message}
	},
	Models: func(_ *http.Request, ids []string) any {
		return acpList{each(ids, func(id string) acpAgent { return acpAgent{Name: id, Description: id} })}
	},
})

type (
	acpError struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	acpList struct {
		Agents []acpAgent `json:"agents"`
	}
	acpAgent struct {
		Name        string `json:"name"`
		Description string `json:"description"`
	}
)

package dialect

import (
	"net/http"

	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// The Agent2Agent protocol, which is JSON-RPC. It names no model and reports no usage.
var _ = register(Dialect{
	Name: "a2a",
	Routes: []Route{
		{Method: "POST", Path: "/", Action: Chat, Model: request.InJSON, Default: Assume, Operation: &Operation{OpenEnded: true}},
		get("/.well-known/agent.json", AgentCard, request.Anonymous),
		get("/.well-known/agent-card.json", AgentCard, request.Anonymous),
	},
	Fields: response.Fields{"parts[].text": response.Content}.Under("result", "result.artifact", "result.artifacts[]", "result.status.message"),
	Error: func(_ http.Header, r Refusal) any {
		return rpcError{Version: "2.0", Error: rpcErrorDetail{Code: -32000, Message: r.Message}}
	},
})

type (
	rpcError struct {
		Version string         `json:"jsonrpc"`
		ID      *string        `json:"id"` // null: a refusal may come before the body is read
		Error   rpcErrorDetail `json:"error"`
	}
	rpcErrorDetail struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
)

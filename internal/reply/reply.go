// Package reply writes the answers that tollgate gives itself, refusals and
// model lists, in the shapes that each protocol's clients parse.
package reply

import (
	"encoding/json"
	"net/http"

	"github.com/tollgate/tollgate/internal/route"
)

// Error writes a refusal for a client that speaks format.
func Error(w http.ResponseWriter, format string, status int, message string) {
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusServiceUnavailable:
		// Without a hint, SDKs give up before a store's first reconnect is over.
		w.Header().Set("Retry-After", "1")
	}

	switch format {
	case route.Ollama:
		write(w, status, ollamaError{message})
	case route.A2A:
		write(w, status, rpcError{Version: "2.0", Error: rpcDetail{Code: -32000, Message: message}})
	case route.ACP:
		write(w, status, acpError{Code: acpCode(status), Message: message})
	default:
		kind := errorType(status)
		write(w, status, apiError{Type: "error", Error: apiDetail{Type: kind, Code: kind, Message: message}})
	}
}

type (
	// apiError satisfies the OpenAI and the Anthropic SDKs alike.
	apiError struct {
		Type  string    `json:"type"`
		Error apiDetail `json:"error"`
	}
	apiDetail struct {
		Type    string  `json:"type"`
		Message string  `json:"message"`
		Code    string  `json:"code"`
		Param   *string `json:"param"`
	}
	ollamaError struct {
		Error string `json:"error"`
	}
	rpcError struct {
		Version string    `json:"jsonrpc"`
		ID      *string   `json:"id"` // null: a refusal may come before the body is read
		Error   rpcDetail `json:"error"`
	}
	rpcDetail struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	acpError struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
)

func errorType(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusRequestEntityTooLarge:
		return "request_too_large"
	case status >= http.StatusInternalServerError:
		return "api_error"
	default:
		return "invalid_request_error"
	}
}

func acpCode(status int) string {
	if status >= http.StatusInternalServerError {
		return "server_error"
	}
	return "invalid_input"
}

func write[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only when the client has left
}

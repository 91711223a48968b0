package dialect

import (
	"github.com/tollgate/tollgate/internal/request"
	"github.com/tollgate/tollgate/internal/response"
)

// The Agent-User Interaction protocol, which reports no usage.
var _ = register(Dialect{
	Name:   "agui",
	Base:   openAI,
	Routes: []Route{run("/awp", request.InJSON, streamed)},
	Events: map[string]response.Event{
		"TEXT_MESSAGE_CONTENT": response.ContentDelta,
		"RUN_FINISHED":         response.Last,
		"RUN_ERROR":            response.Last | response.Failure,
	},
})

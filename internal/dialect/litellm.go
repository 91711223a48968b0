package dialect

import "github.com/tollgate/tollgate/internal/request"

// The ways in which a request can choose models at LiteLLM.
var _ = register(Dialect{
	Keys: request.Keys{
		{Name: "fallbacks", Kind: request.ModelList},
		{Name: "context_window_fallbacks", Kind: request.ModelList},
		{Name: "content_policy_fallbacks", Kind: request.ModelList},
		{Name: "extra_body", Kind: request.Embedded},
		{Name: "user_config", Kind: request.Indirect},
		{Name: "api_base", Kind: request.Indirect},
	},
	ModelHeaders: []string{"X-Litellm-Model"},
})

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tollgate/tollgate/authorizer"
	"github.com/tollgate/tollgate/meter"
)

const demoAnswer = "I am tollgate's demo model, not a real one. Use -upstream to put a real server behind this proxy."

// demoPrices has a made-up price for the default model of the minted token.
func demoPrices() map[string]meter.Price {
	return map[string]meter.Price{mintedModels().Default(): {Input: 1, Output: 2, Source: "demo"}}
}

// demoModel answers OpenAI chat requests, plain or streamed. A word is a token.
func demoModel(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/v1/chat/completions" {
		authorizer.Refuse(w, r, http.StatusNotFound, "the demo model answers only /v1/chat/completions")
		return
	}
	var request struct {
		Model    string
		Stream   bool
		Messages []struct{ Content json.RawMessage }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		authorizer.Refuse(w, r, http.StatusBadRequest, "messages must be a list of objects")
		return
	}

	prompt, words := 0, strings.SplitAfter(demoAnswer, " ")
	for _, message := range request.Messages {
		prompt += len(strings.Fields(string(message.Content)))
	}
	name, _ := json.Marshal(request.Model)
	head := fmt.Sprintf(`"id":"chatcmpl-demo","created":%d,"model":%s`, time.Now().Unix(), name)
	usage := fmt.Sprintf(`"usage":{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d}`, prompt, len(words), prompt+len(words))

	if !request.Stream {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{%s,"object":"chat.completion","choices":[{"index":0,"finish_reason":"stop",`+
			`"message":{"role":"assistant","content":%q}}],%s}`+"\n", head, demoAnswer, usage)
		return
	}

	w.Header().Set("Content-Type", "text/event-stream")
	send := func(fields string) {
		fmt.Fprintf(w, "data: {%s,\"object\":\"chat.completion.chunk\",%s}\n\n", head, fields)
		_ = http.NewResponseController(w).Flush()
	}
	send(`"choices":[{"index":0,"delta":{"role":"assistant"}}]`)
	for _, word := range words {
		send(fmt.Sprintf(`"choices":[{"index":0,"delta":{"content":%q}}]`, word))
	}
	send(`"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]`)
	send(`"choices":[],` + usage) // the meter always asks for it
	fmt.Fprint(w, "data: [DONE]\n\n")
}

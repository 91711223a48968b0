package answer

import "github.com/tollgate/tollgate/internal/jsonstream"

// field is what a value in an answer means. The APIs' paths do not collide, so one
// table serves them all, and an answer is read right whichever API gave it.
type field int

const (
	_ field = iota

	// The counts of one of Anthropic's iterations. They index steps.
	stepInput
	stepOutput
	stepRead
	stepWritten

	// The counts of the answer. They index tally.counts.
	promptTokens // input, with the cached part
	inputTokens  // input, without extraRead and extraWritten
	outputTokens // with reasoning
	totalTokens
	cachedTokens     // a part of the input
	cacheWriteTokens // a part of the input
	extraRead        // Anthropic's cache reads, on top of the input
	extraWritten     // Anthropic's cache writes, on top of the input
	billedSeconds
	audioDuration
	searchUnits // all that Cohere's rerank reports
	lastCount

	usageObject
	iterationType // a step whose tokens Anthropic may leave out of the top-level counts
	iteration
	iterations

	model
	eventType
	done
	choice

	content   // text for the user
	wholeText // the same, but a stream's last event repeats it all here
	generated // other output that is billed: reasoning, tool arguments
	delta     // either of them, depending on the event's type

	callID // of a chat tool call, which a stream sends in pieces
	callName
	callPiece
	wholeCall
	blockType     // of an Anthropic content block
	itemType      // of a Responses item, in an event of its own
	finalItemType // of a Responses item, in the finished response

	failure
	failureType
	failureMessage
)

var paths = func() *jsonstream.Paths[field] {
	fields := map[string]field{
		"type":  eventType,
		"model": model, "message.model": model, "response.model": model,

		// OpenAI chat and completions.
		"choices[]":                                   choice,
		"choices[].text":                              content,
		"choices[].delta.tool_calls[]":                callPiece,
		"choices[].delta.tool_calls[].id":             callID,
		"choices[].delta.tool_calls[].function.name":  callName,
		"choices[].delta.function_call":               callPiece,
		"choices[].delta.function_call.name":          callName,
		"choices[].message.tool_calls[]":              wholeCall,
		"choices[].message.function_call":             wholeCall,
		"choices[].message.tool_calls[].custom.input": generated,
		"choices[].delta.tool_calls[].custom.input":   generated,
		"choices[].message.function_call.arguments":   generated,
		"choices[].delta.function_call.arguments":     generated,

		// OpenAI Responses and audio.
		"delta":                   delta,
		"text":                    wholeText,
		"duration":                audioDuration,
		"item.type":               itemType,
		"output[].type":           finalItemType,
		"response.output[].type":  finalItemType,
		"output[].content[].text": content,
		"output[].arguments":      generated,

		// Anthropic.
		"content[].type":                                 blockType,
		"content[].text":                                 content,
		"content[].thinking":                             generated,
		"content_block.type":                             blockType,
		"delta.text":                                     content,
		"delta.thinking":                                 generated,
		"delta.partial_json":                             generated,
		"usage.iterations":                               iterations,
		"usage.iterations[]":                             iteration,
		"usage.iterations[].type":                        iterationType,
		"usage.iterations[].input_tokens":                stepInput,
		"usage.iterations[].output_tokens":               stepOutput,
		"usage.iterations[].cache_read_input_tokens":     stepRead,
		"usage.iterations[].cache_creation_input_tokens": stepWritten,

		// Ollama.
		"done":                     done,
		"response":                 content,
		"thinking":                 generated,
		"message.content":          content,
		"message.thinking":         generated,
		"message.tool_calls[]":     wholeCall,
		"prompt_eval_count":        promptTokens,
		"prompt_eval_cached_count": cachedTokens,
		"eval_count":               outputTokens,

		// Cohere's rerank.
		"meta.billed_units.search_units":  searchUnits,
		"meta.billed_units.input_tokens":  promptTokens,
		"meta.billed_units.output_tokens": outputTokens,

		// ACP and A2A, which report no usage.
		"output[].parts[].content":           content,
		"part.content":                       content,
		"result.parts[].text":                content,
		"result.artifact.parts[].text":       content,
		"result.artifacts[].parts[].text":    content,
		"result.status.message.parts[].text": content,

		"usage": usageObject,
	}
	for _, message := range []string{"choices[].message.", "choices[].delta."} {
		fields[message+"content"] = content
		fields[message+"refusal"] = content
		fields[message+"reasoning"] = generated
		fields[message+"reasoning_content"] = generated
		fields[message+"tool_calls[].function.arguments"] = generated
	}
	for _, usage := range []string{"usage.", "message.usage.", "response.usage."} {
		fields[usage+"prompt_tokens"] = promptTokens
		fields[usage+"input_tokens"] = inputTokens
		fields[usage+"completion_tokens"] = outputTokens
		fields[usage+"output_tokens"] = outputTokens
		fields[usage+"total_tokens"] = totalTokens
		fields[usage+"cache_read_input_tokens"] = extraRead
		fields[usage+"cache_creation_input_tokens"] = extraWritten
		fields[usage+"seconds"] = billedSeconds
		for _, details := range []string{"prompt_tokens_details.", "input_tokens_details.", "input_token_details."} {
			fields[usage+details+"cached_tokens"] = cachedTokens
			fields[usage+details+"cache_write_tokens"] = cacheWriteTokens
		}
	}
	for _, path := range []string{"error", "response.error"} {
		fields[path] = failure
		fields[path+".type"] = failureType
		fields[path+".message"] = failureMessage
	}
	return jsonstream.Compile(fields)
}()

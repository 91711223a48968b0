// Package name knows the ways in which providers and models are spelled.
package name

import "bytes"

// Max is the length of the longest name that can have a price.
const Max = 256

// synonym returns the name that lists know a provider by, if word is another name for it.
func synonym(word []byte) string {
	switch string(word) {
	case "aws", "amazon", "awsbedrock", "amazonbedrock", "bedrockconverse", "bedrockmantle":
		return "bedrock"
	case "azureopenai", "azureai", "azuretext", "azurefoundry", "foundry":
		return "azure"
	case "gemini", "googleai", "googlegemini", "googlegenai", "googlegla", "googleaistudio":
		return "google"
	case "vertexai", "googlevertex", "googlevertexai", "gcp":
		return "vertex"
	case "textcompletionopenai":
		return "openai"
	case "coherechat":
		return "cohere"
	case "fireworksai":
		return "fireworks"
	case "mistralai":
		return "mistral"
	case "moonshotai":
		return "moonshot"
	case "togetherai":
		return "together"
	case "voyageai":
		return "voyage"
	case "zhipuai":
		return "zhipu"
	case "alibaba":
		return "dashscope"
	}
	return ""
}

// AppendProvider appends the canonical form of a provider's name, which disregards letter
// case, punctuation and synonyms: "Vertex_AI" is "vertex".
func AppendProvider(dst []byte, provider string) []byte {
	start := len(dst)
	for i := range len(provider) {
		if c := provider[i]; c != '-' && c != '_' && c != '.' && c != ' ' {
			dst = append(dst, lower(c))
		}
	}
	if word := synonym(dst[start:]); word != "" {
		return append(dst[:start], word...)
	}
	return dst
}

// Provider returns the canonical form of a provider's name.
func Provider(provider string) string { return string(AppendProvider(nil, provider)) }

// SelfHosted reports whether a canonical provider names a server that people run
// themselves, such as "ollama" or "vllmgpu2". Its models can be given any name.
func SelfHosted(provider []byte) bool {
	return hasAnyPrefix(provider, "ollama", "vllm", "hostedvllm", "llamacpp", "llamaserver", "llamafile", "lmstudio",
		"local", "selfhosted", "sglang", "tgi", "gpustack", "lemonade", "xinference", "triton", "sagemaker")
}

// Maker returns the provider that a model's name clearly belongs to, or "". Names of open
// weights belong to nobody, because anyone can serve them.
func Maker(model []byte) string {
	switch {
	case hasAnyPrefix(model, "gpt-oss", "voyage-4-nano"):
		return ""
	case hasAnyPrefix(model, "gpt-", "chatgpt-", "o1", "o3", "o4", "ft:", "codex-", "dall-e-", "tts-1", "whisper-1",
		"text-embedding-3-", "text-embedding-ada-", "omni-moderation-", "davinci-002", "babbage-002"):
		return "openai"
	case hasAnyPrefix(model, "claude-"):
		return "anthropic"
	case hasAnyPrefix(model, "gemini-", "imagen-"):
		return "google"
	case hasAnyPrefix(model, "grok-"):
		return "xai"
	case hasAnyPrefix(model, "sonar"):
		return "perplexity"
	case hasAnyPrefix(model, "voyage-"):
		return "voyage"
	case string(model) == "deepseek-chat", string(model) == "deepseek-reasoner":
		return "deepseek"
	case string(model) == "mistral-embed", bytes.HasSuffix(model, []byte("-latest")) &&
		hasAnyPrefix(model, "mistral-", "ministral-", "magistral-", "codestral-", "devstral-", "pixtral-"):
		return "mistral"
	case hasAnyPrefix(model, "anthropic.", "amazon.", "global.anthropic.", "global.amazon."):
		return "bedrock"
	}
	return ""
}

func hasAnyPrefix(s []byte, prefixes ...string) bool { return prefixLength(s, prefixes...) > 0 }

// prefixLength returns the length of the first of the prefixes that s has, or 0.
func prefixLength(s []byte, prefixes ...string) int {
	for _, prefix := range prefixes {
		if len(s) >= len(prefix) && s[0] == prefix[0] && string(s[:len(prefix)]) == prefix {
			return len(prefix)
		}
	}
	return 0
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

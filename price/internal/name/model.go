package name

import (
	"bytes"
	"iter"
)

// Model returns a model's name as lists are keyed by it: with ASCII letters in lower case.
func Model(model string) string {
	for i := range len(model) {
		if lower(model[i]) != model[i] {
			return string(appendLower(nil, model))
		}
	}
	return model
}

func appendLower(dst []byte, s string) []byte {
	dst = append(dst, s...)
	for i := len(dst) - len(s); i < len(dst); i++ {
		dst[i] = lower(dst[i])
	}
	return dst
}

// Spellings are the names under which a list may have one model, the most exact first: the
// name itself, and what is left without its prefixes and its date or version. The type holds
// no pointers, so that it stays on the stack.
type Spellings struct {
	text   [Max]byte
	starts [3]int // where the name begins after each prefix
	ends   [4]int // where it ends before each suffix

	nStarts, nEnds int
}

// Set finds the spellings of a model at a canonical provider. An overlong name has none.
// A prefix that names the model's maker, as in "openai/gpt-4o", is dropped like one that
// names the provider, unless the provider is a known one of its own.
func (s *Spellings) Set(provider []byte, known bool, model string) {
	s.nStarts, s.nEnds = 0, 0
	if len(model) > Max {
		return
	}
	text := appendLower(s.text[:0], model)

	start := 0
	s.addStart(0)
	if slash := bytes.IndexByte(text, '/'); slash >= 0 {
		start = resourcePrefix(text)
		if start == 0 && ownsPrefix(provider, known, model[:slash], text[slash+1:]) {
			start = slash + 1
		}
		if start > 0 {
			s.addStart(start)
		}
	}
	// Bedrock's regional profiles cost what the bare id costs. "global." and "us-gov." do not.
	if n := prefixLength(text[start:], "us.", "eu.", "apac.", "jp.", "au.", "ca."); n > 0 {
		start += n
		s.addStart(start)
	}

	for end := len(text); s.nEnds < len(s.ends); {
		s.ends[s.nEnds] = end
		s.nEnds++
		n := suffixLength(text[start:end])
		if n == 0 {
			break
		}
		end -= n
	}
}

func (s *Spellings) addStart(start int) {
	s.starts[s.nStarts] = start
	s.nStarts++
}

// Maker returns the provider that the model clearly belongs to, or "".
func (s *Spellings) Maker() string {
	if s.nStarts == 0 {
		return ""
	}
	return Maker(s.text[s.starts[s.nStarts-1]:s.ends[0]])
}

// Matches yields what models has under each of the spellings, the most exact first. It saves
// time by leaving out those that are longer than the longest key.
func Matches[V any](s *Spellings, models map[string]V, longest int) iter.Seq[V] {
	return func(yield func(V) bool) {
		for _, start := range s.starts[:s.nStarts] {
			for _, end := range s.ends[:s.nEnds] {
				if end-start > longest {
					continue
				}
				if value, ok := models[string(s.text[start:end])]; ok && !yield(value) {
					return
				}
			}
		}
	}
}

// resourcePrefix returns the length of what precedes the model in one of Google's resource
// names or in a Bedrock ARN. ARNs that hide their model have no such prefix.
func resourcePrefix(text []byte) int {
	n := bytes.LastIndexByte(text, '/') + 1
	prefix := text[:n]
	google := string(prefix) == "models/" ||
		hasAnyPrefix(prefix, "publishers/", "projects/") && hasSuffix(prefix, "/models/")
	bedrock := hasAnyPrefix(prefix, "arn:") &&
		(hasSuffix(prefix, ":inference-profile/") || hasSuffix(prefix, ":foundation-model/"))
	if google || bedrock {
		return n
	}
	return 0
}

// ownsPrefix reports whether "prefix/model" is another way to write the model at provider.
func ownsPrefix(provider []byte, known bool, prefix string, model []byte) bool {
	var buf [Max]byte
	owner := AppendProvider(buf[:0], prefix)
	if !known && len(owner) > 0 && string(owner) == Maker(model) {
		return true
	}
	return bytes.Equal(owner, provider) || string(provider) == "vertex" && string(owner) == "google"
}

// suffixes are the endings that name a snapshot of the same model, with # for a digit.
// "-v2" and Mistral's "-2512" are absent because they name a new model with its own price,
// except where "-v2" follows a date.
var suffixes = [...]string{
	"-20##-##-##", "-20######", "@20######", "-##-20##", "-##-##", "@00#", "@default", "-v1:#", "-v1",
}

// Base returns model without the date or version that it ends in.
func Base(model string) string { return model[:len(model)-suffixLength([]byte(model))] }

// suffixLength returns the length of the date or version that a model's name ends in, or 0.
func suffixLength(model []byte) int {
	if hasAnyPrefix(model, "ft:") { // OpenAI's fine-tunes are ft:base:organization:suffix:id.
		if colon := bytes.IndexByte(model[len("ft:"):], ':'); colon >= 0 {
			return len(model) - len("ft:") - colon
		}
	}
	for _, suffix := range &suffixes {
		if hasSuffix(model, suffix) {
			return len(suffix)
		}
	}
	if hasSuffix(model, "-00#") && hasAnyPrefix(model, "gemini-") { // Elsewhere it is a generation.
		return len("-00#")
	}
	// "-latest" can move on to a new model, unless the name before it has the model's version.
	if hasSuffix(model, "-latest") && hasAnyPrefix(model, "claude-", "gpt-", "gemini-", "grok-") &&
		bytes.ContainsAny(model, "0123456789") {
		return len("-latest")
	}
	if hasSuffix(model, "-20######-v#:#") {
		return len("-v#:#")
	}
	return 0
}

// hasSuffix reports whether s ends in pattern, in which # is any digit.
func hasSuffix(s []byte, pattern string) bool {
	if len(s) < len(pattern) {
		return false
	}
	for i, c := range s[len(s)-len(pattern):] {
		if want := pattern[i]; want == '#' && c-'0' > 9 || want != '#' && c != want {
			return false
		}
	}
	return true
}

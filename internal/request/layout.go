package request

import "github.com/go-json-experiment/json/jsontext"

// jsonLayout remembers the places in a JSON body that may need an edit. A zero
// span or objectLayout is absent.
type jsonLayout struct {
	top   objectLayout
	model span

	options      objectLayout // stream_options, as an object
	nullOptions  span         // stream_options, as null
	includeUsage span
	wantsUsage   bool
}

type objectLayout struct {
	inside int // just past the opening brace
	empty  bool
}

func (o objectLayout) prepend(member string) edit {
	if !o.empty {
		member += ","
	}
	return edit{span{o.inside, o.inside}, member}
}

func (l *jsonLayout) setModel(field, model string) edit {
	if l.model != (span{}) {
		return edit{l.model, quote(model)}
	}
	return l.top.prepend(quote(field) + ":" + quote(model))
}

func (l *jsonLayout) setIncludeUsage() edit {
	const member = `"include_usage":true`
	switch {
	case l.includeUsage != span{}:
		return edit{l.includeUsage, "true"}
	case l.options != objectLayout{}:
		return l.options.prepend(member)
	case l.nullOptions != span{}:
		return edit{l.nullOptions, "{" + member + "}"}
	default:
		return l.top.prepend(`"stream_options":{` + member + "}")
	}
}

func quote(s string) string {
	quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 becomes U+FFFD
	return string(quoted)
}

package pgconnect

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// dsn is a data source in a form that pgx parses. Its text holds a password.
type dsn struct {
	text  string
	isURL bool
}

var (
	urlScheme = regexp.MustCompile(`(?i)^postgres(ql)?://`)
	dbiPrefix = regexp.MustCompile(`(?i)^dbi:Pg(\([^)]*\))?:`)
	otherForm = regexp.MustCompile(`(?i)^(dbi:|jdbc:|[a-z][a-z0-9+.-]*://)`)
	keyword   = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_.]*)\s*=`)
)

// IsDSN reports whether text looks like one of the forms that [New] takes.
func IsDSN(text string) bool {
	text = strings.TrimSpace(text)
	return urlScheme.MatchString(text) || dbiPrefix.MatchString(text) || keyword.MatchString(text)
}

// parseDSN takes a URL, libpq's keywords, or DBD::Pg's. Its errors quote nothing,
// since in a malformed DSN any part may be the password.
func parseDSN(text string) (dsn, error) {
	text = strings.TrimSpace(text)
	if scheme := urlScheme.FindString(text); scheme != "" {
		rest := text[len(scheme):]
		// The rest of such a password would be read as the host or the database,
		// and those are named in errors.
		location, _, _ := strings.Cut(rest, "?")
		if at := strings.IndexByte(location, '@'); at >= 0 && (strings.Contains(location[:at], "/") || strings.Count(rest, "@") > 1) {
			return dsn{}, errors.New(`in a URL, a "/" in the password and any "@" but the one before the host must be percent-encoded`)
		}
		return dsn{text: "postgres://" + rest, isURL: true}, nil
	}

	prefix := dbiPrefix.FindString(text)
	if prefix == "" && otherForm.MatchString(text) {
		return dsn{}, errors.New(`it is not for PostgreSQL: write "postgres://...", "host=... dbname=..." or "dbi:Pg:..."`)
	}
	settings, err := parseKeywords(text[len(prefix):], prefix != "")
	if err != nil {
		return dsn{}, err
	}
	if settings["host"] == "" && settings["hostaddr"] != "" {
		settings["host"] = settings["hostaddr"]
	}
	var d dsn
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		d = d.with(key, settings[key])
	}
	return d, nil
}

const whitespace = " \t\r\n"

// parseKeywords reads key=value pairs. DBD::Pg also takes semicolons between them,
// and double quotes around a value.
func parseKeywords(text string, dbi bool) (map[string]string, error) {
	separators, quotes := whitespace, `'`
	if dbi {
		separators, quotes = whitespace+";", `'"`
	}

	settings := map[string]string{}
	for text = strings.TrimLeft(text, separators); text != ""; text = strings.TrimLeft(text, separators) {
		match := keyword.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("it has a part that is not key=value (quote a value that holds a space or a semicolon)")
		}
		value, rest, err := cutValue(strings.TrimLeft(text[len(match[0]):], whitespace), separators, quotes)
		if err != nil {
			return nil, err
		}
		key := strings.ToLower(match[1])
		if key == "db" || key == "database" {
			key = "dbname"
		}
		// "host=db;password=x" without the prefix, or "user= password=x".
		if key != "password" && key != "sslpassword" && strings.Contains(strings.ToLower(value), "password=") {
			return nil, errors.New(`its password is part of another value (semicolons separate only after "dbi:Pg:")`)
		}
		settings[key], text = value, rest
	}
	return settings, nil
}

func cutValue(text, separators, quotes string) (value, rest string, err error) {
	ends, quoted := separators, text != "" && strings.Contains(quotes, text[:1])
	if quoted {
		ends, text = text[:1], text[1:]
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '\\' && i+1 < len(text):
			i++
		case strings.IndexByte(ends, text[i]) >= 0:
			return b.String(), text[i+1:], nil
		}
		b.WriteByte(text[i])
	}
	if quoted {
		return "", "", errors.New("it has a quote that is never closed")
	}
	return b.String(), "", nil
}

var valueEscaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

// with returns d with one more setting, which overrides an earlier one.
func (d dsn) with(key, value string) dsn {
	if !d.isURL {
		d.text += " " + key + "='" + valueEscaper.Replace(value) + "'"
		return d
	}
	d.text = strings.TrimRight(d.text, "?&")
	location := d.text[len("postgres://"):]
	if end := strings.IndexAny(location, "@/"); end >= 0 && location[end] == '@' {
		location = location[end:] // a password may hold a question mark
	}
	separator := "?"
	if strings.Contains(location, "?") {
		separator = "&"
	}
	// In a PostgreSQL URL, a plus sign is not a space.
	d.text += separator + key + "=" + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	return d
}

package pgconnect

import (
	"regexp"
	"slices"
	"strings"
)

// mask stands for a secret.
const mask = "***"

var (
	passwordSetting = regexp.MustCompile(`(?i)(password\s*=\s*)('(\\.|[^'\\])*'?|"[^"]*"?|[^\s;&]+)`)
	// A server may cut a value short when it quotes it, so half a hash counts.
	hashDigits = regexp.MustCompile(`[0-9A-Fa-f]{32,}`)
)

// Describe returns the text of err on one line, without the password or any token
// hash. Pass that on in place of err: pgx's errors hold the password in a field.
func (s *Source) Describe(err error) string {
	text := err.Error()
	secrets := []string{s.password()}
	if config, err := parse(s.dsn); err == nil {
		secrets = append(secrets, config.Password, s.passfilePassword(&config.Config))
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, mask)
		}
	}
	text = passwordSetting.ReplaceAllString(text, "${1}"+mask)
	text = hashDigits.ReplaceAllString(text, mask)

	// pgx puts the cause on the second line, once for each attempt.
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.Join(strings.Fields(line), " ")
	}
	return strings.Join(slices.Compact(lines), " ")
}

// Masked returns what to print for a setting that may hold a secret.
func Masked(setting string) string {
	if setting == "" {
		return ""
	}
	return mask
}

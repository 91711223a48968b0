package pgconnect

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// clientSetting is a setting of libpq that pgx does not know. Left alone, pgx would
// send it to the server, which would refuse the connection.
type clientSetting struct {
	// variable is where libpq looks for the setting if the DSN does not have it.
	variable string
	// unsupported means that ignoring the setting would weaken security or break
	// the connection, so that any value but the harmless ones is an error.
	unsupported bool
	harmless    []string
}

// clientSettings is complete up to PostgreSQL 18.
var clientSettings = map[string]clientSetting{
	// This package implements these.
	"hostaddr":                  {variable: "PGHOSTADDR"},
	"fallback_application_name": {},
	"keepalives":                {},
	"keepalives_idle":           {},
	"keepalives_interval":       {},
	"keepalives_count":          {},
	"requiressl":                {variable: "PGREQUIRESSL"},
	"ssl_min_protocol_version":  {variable: "PGSSLMINPROTOCOLVERSION"},
	"ssl_max_protocol_version":  {variable: "PGSSLMAXPROTOCOLVERSION"},

	// These are ignored. A server that insists on GSSAPI or OAuth fails the connect.
	"authtype": {}, "tty": {}, "load_balance_hosts": {}, "tcp_user_timeout": {},
	"sslcompression": {}, "sslkeylogfile": {}, "gsslib": {}, "gssdelegation": {},
	"oauth_issuer": {}, "oauth_client_id": {}, "oauth_client_secret": {}, "oauth_scope": {},

	"sslcrl":           {variable: "PGSSLCRL", unsupported: true},
	"sslcrldir":        {variable: "PGSSLCRLDIR", unsupported: true},
	"requirepeer":      {variable: "PGREQUIREPEER", unsupported: true},
	"gssencmode":       {variable: "PGGSSENCMODE", unsupported: true, harmless: []string{"disable", "prefer"}},
	"replication":      {unsupported: true, harmless: []string{"0", "false", "no", "off"}},
	"scram_client_key": {unsupported: true},
	"scram_server_key": {unsupported: true},
}

// takeClientSettings moves the client's settings out of params, which then holds
// what is meant for the server, and adds those from the environment.
func takeClientSettings(params map[string]string) (map[string]string, error) {
	taken := map[string]string{}
	for key, setting := range clientSettings {
		value, given := params[key]
		name := key
		if !given && setting.variable != "" {
			value, name = os.Getenv(setting.variable), setting.variable
		}
		if err := setting.check(name, value); err != nil {
			return nil, err
		}
		taken[key] = value
		delete(params, key)
	}
	maps.DeleteFunc(params, func(key, _ string) bool { return strings.HasPrefix(key, "pool_") }) // pgxpool's
	params["application_name"] = cmp.Or(params["application_name"], taken["fallback_application_name"], "tollgate")
	params["client_encoding"] = "UTF8"
	return taken, nil
}

// check does not quote the value, which may be a key.
func (s clientSetting) check(name, value string) error {
	switch {
	case !s.unsupported || value == "" || slices.Contains(s.harmless, strings.ToLower(value)):
		return nil
	case s.harmless != nil:
		return fmt.Errorf("%s is supported only with one of the values %s", name, strings.Join(s.harmless, ", "))
	}
	return fmt.Errorf("%s is not supported", name)
}

// applyTLSSettings applies the TLS settings that pgx lacks to every attempt of config.
func applyTLSSettings(config *pgconn.Config, settings map[string]string) error {
	oldest, newest, err := tlsVersions(settings)
	if err != nil {
		return err
	}
	first := &pgconn.FallbackConfig{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}
	attempts := append([]*pgconn.FallbackConfig{first}, config.Fallbacks...)
	if strings.HasPrefix(settings["requiressl"], "1") {
		attempts = slices.DeleteFunc(attempts, isPlainTCP)
	}
	if len(attempts) == 0 {
		return errors.New("requiressl=1 contradicts sslmode=disable")
	}
	for _, attempt := range attempts {
		if attempt.TLSConfig == nil {
			continue
		}
		attempt.TLSConfig.MinVersion, attempt.TLSConfig.MaxVersion = oldest, newest
		if attempt.TLSConfig.RootCAs != nil && hasDefaultRevocationList() {
			return errors.New("the certificate revocation list ~/.postgresql/root.crl is not supported")
		}
	}
	config.Host, config.Port, config.TLSConfig, config.Fallbacks = attempts[0].Host, attempts[0].Port, attempts[0].TLSConfig, attempts[1:]
	return nil
}

func isPlainTCP(attempt *pgconn.FallbackConfig) bool {
	network, _ := pgconn.NetworkAddress(attempt.Host, attempt.Port)
	return network != "unix" && attempt.TLSConfig == nil
}

// hasDefaultRevocationList reports whether the file exists that libpq takes for
// sslcrl whenever it verifies a server.
func hasDefaultRevocationList() bool {
	home, err := os.UserHomeDir()
	if err != nil {
		return false
	}
	_, err = os.Stat(filepath.Join(home, ".postgresql", "root.crl"))
	return err == nil
}

func tlsVersions(settings map[string]string) (oldest, newest uint16, err error) {
	versions := map[string]uint16{
		"tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	const choices = "is none of TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3"
	oldest = versions[strings.ToLower(cmp.Or(settings["ssl_min_protocol_version"], "TLSv1.2"))]
	newest = versions[strings.ToLower(cmp.Or(settings["ssl_max_protocol_version"], "TLSv1.3"))]
	switch {
	case oldest == 0:
		return 0, 0, errors.New("ssl_min_protocol_version " + choices)
	case newest == 0:
		return 0, 0, errors.New("ssl_max_protocol_version " + choices)
	case oldest > newest:
		return 0, 0, errors.New("ssl_max_protocol_version is below ssl_min_protocol_version, whose default is TLSv1.2")
	}
	return oldest, newest, nil
}
